// File access through zlib, which reads plain and gzipped contents alike.
#pragma once

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <cstring>
#include <istream>
#include <memory>
#include <optional>
#include <span>

#include "engine/error.h"
#include "io/files.h"

namespace ingot {

constexpr uintmax_t kBestDeflateRatio = 1032;

class GzipReader {
 public:
  // The stream begins `start` bytes into the file.
  explicit GzipReader(const fs::path& path, off_t start = 0) : file_(nullptr, gzclose) {
    announce_reading(path);
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) refuse("cannot be opened: {}. Check the path", std::strerror(errno));
    lseek(descriptor, start, SEEK_SET);
    file_.reset(gzdopen(descriptor, "rb"));
    if (!file_) throw std::bad_alloc();
    gzbuffer(file_.get(), 1U << 17);
  }

  // Returns the number of bytes read, which is short only at the end of the file.
  size_t read(void* to, size_t bytes) {
    const size_t count = gzfread(to, 1, bytes, file_.get());
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) refuse("cannot be read: {}. Check the path", std::strerror(errno));
    if (status != Z_OK) {
      refuse("its compressed data is {}. Copy or export it again",
             status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
    return count;
  }
  std::string read_text(size_t bytes) {
    std::string text(bytes, '\0');
    text.resize(read(text.data(), bytes));
    return text;
  }
  // Reads to the end, so that zlib verifies the trailing checksum. Damaged data can inflate to any
  // length, so a complete read of the voxels proves nothing.
  void verify_rest() {
    std::vector<std::byte> rest(size_t{1} << 16);
    while (compressed() && read(rest.data(), rest.size()) > 0) {
    }
  }

  void seek(int64_t offset) { gzseek(file_.get(), offset, SEEK_SET); }
  bool compressed() { return gzdirect(file_.get()) == 0; }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

// Returns the inflated size of the next stream in `in`, or nothing if it is truncated or damaged.
inline std::optional<size_t> inflated_size(std::istream& in) {
  z_stream stream{};
  int status = inflateInit2(&stream, MAX_WBITS + 32);  // accepts a zlib or a gzip header
  std::vector<Bytef> input(1U << 16);
  std::vector<Bytef> output(1U << 18);
  while (status == Z_OK) {
    if (stream.avail_in == 0) {
      stream.avail_in =
          uInt(in.read(reinterpret_cast<char*>(input.data()), std::ssize(input)).gcount());
      stream.next_in = input.data();
    }
    stream.avail_out = uInt(output.size());
    stream.next_out = output.data();
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END ? std::optional<size_t>(stream.total_out) : std::nullopt;
}

inline void write_gzip(const fs::path& path, bool compress,
                       std::span<const std::string_view> pieces) {
  gzFile file = gzopen(path.c_str(), compress ? "wb1e" : "wbTe");
  bool written = file != nullptr;
  for (const std::string_view piece : pieces) {
    written = written && gzfwrite(piece.data(), 1, piece.size(), file) == piece.size();
  }
  if ((file && gzclose(file) != Z_OK) || !written) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot write " + path.filename().string());
  }
}

}  // namespace ingot

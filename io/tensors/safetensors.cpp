#include "io/tensors/safetensors.h"

#include <bit>
#include <fstream>

#include "io/digest.h"
#include "io/documents.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr uint64_t kLargestJsonHeader = 100'000'000;  // the format's own limit
constexpr const char* kMetadata = "__metadata__";
constexpr const char* kChecksum = "xxh3";
constexpr std::array<std::string_view, 6> kDTypeNames{"F32", "BF16", "U8", "I16", "I32", "I64"};

std::string checksum(const TensorFile& file) {
  Digest digest;
  for (const auto& [name, tensor] : file.tensors) {
    digest.add(name)
        .add(name_of(tensor.dtype()))
        .add(std::as_bytes(std::span(tensor.shape())))
        .add(tensor.bytes());
  }
  for (const auto& [key, text] : file.metadata) digest.add(key).add(text);
  return digest.hex();
}

[[noreturn]] void refuse_damaged(const fs::path& path, const std::string& cause) {
  refuse("{}: is not a whole safetensors file: {}. Restore it from a copy", path.string(), cause);
}

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::array<uint64_t, 2> offsets;
};

Entry parse_entry(const fs::path& path, const std::string& name, const Json& fields) {
  const auto type_name = fields.at("dtype").get<std::string>();
  const auto* const type = std::ranges::find(kDTypeNames, type_name);
  if (type == kDTypeNames.end()) {
    refuse("{}: the tensor {} is {}. Save it as F32", path.string(), name, type_name);
  }
  Entry entry{name, DType(type - kDTypeNames.begin()), fields.at("shape").get<Shape>(),
              fields.at("data_offsets").get<std::array<uint64_t, 2>>()};
  auto bytes = int64_t(size_of(entry.dtype));  // signed, like a tensor's element count
  bool fits = entry.offsets[0] <= entry.offsets[1];
  for (const int64_t size : entry.shape)
    fits = fits && size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes);
  if (!fits || uint64_t(bytes) != entry.offsets[1] - entry.offsets[0]) {
    refuse_damaged(path, fmt::format("the shape and offsets of {} disagree", name));
  }
  return entry;
}

struct Contents {
  std::vector<Entry> entries;  // in the file's order
  std::map<std::string, std::string> metadata;
};

// Reads and validates the header, and leaves `in` at the first tensor.
Contents read_contents(const fs::path& path, std::ifstream& in) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error || !in) {
    refuse("{}: cannot be read: {}. Check the path", path.string(),
           error ? error.message() : "no permission");
  }
  uint64_t length = 0;
  in.read(reinterpret_cast<char*>(&length), sizeof length);
  if (!in || length > kLargestJsonHeader || length > size - sizeof length || in.peek() != '{') {
    refuse_damaged(path, "it does not start with a header");
  }
  std::string text(length, ' ');
  in.read(text.data(), std::ssize(text));

  Contents contents;
  std::vector<Entry>& entries = contents.entries;
  try {
    const Json header = parse_json(text, path.string() + "'s header");
    for (const auto& [name, fields] : header.items()) {
      if (name == kMetadata) {
        fields.get_to(contents.metadata);
      } else {
        entries.push_back(parse_entry(path, name, fields));
      }
    }
  } catch (const Json::exception& fault) {
    refuse_damaged(path, fault.what());
  }

  std::ranges::sort(entries, {}, &Entry::offsets);
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.offsets[0] != end) refuse_damaged(path, "its tensors overlap or leave gaps");
    end = entry.offsets[1];
  }
  if (const uint64_t present = size - sizeof length - length; end != present) {
    refuse_damaged(path, fmt::format("it lists {} bytes of tensors and holds {}", end, present));
  }
  return contents;
}

}  // namespace

void write_safetensors(const fs::path& path, const TensorFile& file, fs::perms permissions) {
  // Widest type first, so that a reader that maps the file finds every tensor aligned.
  std::vector<const NamedTensors::value_type*> order;
  for (const auto& entry : file.tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater<>(),
                           [](const auto* e) { return size_of(e->second.dtype()); });

  Json header{{kMetadata, file.metadata}};
  header[kMetadata][kChecksum] = checksum(file);
  std::vector<std::string_view> pieces(2);
  size_t offset = 0;
  for (const auto* entry : order) {
    const auto bytes = entry->second.bytes();
    header[entry->first] = {{"dtype", kDTypeNames[size_t(entry->second.dtype())]},
                            {"shape", entry->second.shape()},
                            {"data_offsets", {offset, offset + bytes.size()}}};
    pieces.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    offset += bytes.size();
  }
  std::string text = header.dump();
  text.resize(round_up<size_t>(text.size(), 8), ' ');
  const uint64_t length = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&length), sizeof length};
  pieces[1] = text;
  write_file(path, pieces, permissions);
}

TensorFile read_safetensors(const fs::path& path) {
  announce_reading(path);
  std::ifstream in(path, std::ios::binary);
  auto [entries, metadata] = read_contents(path, in);
  TensorFile file{{}, std::move(metadata)};
  for (const Entry& entry : entries) {
    const auto bytes = (file.tensors[entry.name] = HostTensor(entry.dtype, entry.shape)).bytes();
    if (!in.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)))
      refuse_damaged(path, "reading failed");
  }
  const auto stated = file.metadata.extract(kChecksum);
  if (stated && stated.mapped() != checksum(file))
    refuse_damaged(path, "its contents fail their checksum");
  return file;
}

MappedTensors::MappedTensors(const fs::path& path) : file_(path) {
  std::ifstream in(path, std::ios::binary);
  const Contents contents = read_contents(path, in);
  const auto data = file_.bytes().subspan(in.tellg());
  for (const auto& [name, dtype, shape, offsets] : contents.entries)
    tensors_[name] = data.subspan(offsets[0], offsets[1] - offsets[0]);
}

}  // namespace ingot

// The encoding is that of DICOM PS3.5, section 7, and the file's start that of PS3.10, section 7.1.
#include "io/volume/dicom_header.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>
#include <fstream>

#include "engine/error.h"
#include "io/text.h"

namespace ingot::formats {
namespace {

constexpr int kPreamble = 128;
constexpr int kDeepestSequence = 32;
constexpr size_t kLongestValue = 512;  // longer values are skipped
constexpr uint32_t kUndefinedLength = 0xFFFFFFFF;
constexpr uint32_t kTransferSyntax = 0x00020010, kPixelData = 0x7FE00010;
constexpr uint32_t kSharedGroups = 0x52009229, kPerFrameGroups = 0x52009230;
// The functional groups of PS3.3, C.7.6.16 that place and rescale a frame, and CT's and MR's frame
// types. Private groups repeat their tags with other meanings.
constexpr std::array<uint32_t, 6> kReadGroups{0x00209113, 0x00209116, 0x00289110,
                                              0x00289145, 0x00189329, 0x00189226};
constexpr size_t kMaxFrames = 1 << 16;
constexpr uint32_t kItem = 0xFFFEE000, kItemEnd = 0xFFFEE00D, kSequenceEnd = 0xFFFEE0DD;

constexpr const char* kImplicit = "1.2.840.10008.1.2";

struct Encoding {
  bool explicit_types = true;
  bool big_endian = false;
};

bool is_type(const std::string& letters) {
  return std::ranges::all_of(letters, [](char c) { return c >= 'A' && c <= 'Z'; });
}

class Walker {
 public:
  Walker(const fs::path& path, uint64_t start)
      : in_(path, std::ios::binary), size_(fs::file_size(path)), at_(start) {
    in_.seekg(std::streamoff(start));
  }

  DicomHeader walk() {
    const bool has_meta = at_ > 0 || in_.peek() == kTransferSyntax >> 16;
    while (in_.peek() == kTransferSyntax >> 16) keep_value(next({}), {}, header_.short_values);
    const std::string syntax = has_meta ? header_.text(kTransferSyntax) : guessed_syntax();
    expect(!syntax.empty());
    if (syntax == "1.2.840.10008.1.2.1.99") refuse("is deflated. Export it uncompressed");
    const Encoding encoding{syntax != kImplicit, syntax == "1.2.840.10008.1.2.2"};
    header_.big_endian = encoding.big_endian;
    while (at_ < size_ && !header_.has_pixels) {
      const Element element = next(encoding);
      header_.has_pixels = element.tag == kPixelData;
      if (header_.has_pixels && element.length != kUndefinedLength)
        header_.plain_pixel_bytes = element.length;
      if (element.tag == kSharedGroups || element.tag == kPerFrameGroups) {
        keep_groups(element, encoding);
      } else {
        keep_value(element, encoding, header_.short_values);
      }
    }
    return header_;
  }

 private:
  struct Element {
    uint32_t tag;
    std::string type;
    uint32_t length;
  };

  static void expect(bool holds) {
    if (!holds) refuse("is cut short or damaged. Copy or export it again");
  }
  void skip(uint64_t count) {
    expect(count <= size_ - at_);
    at_ += count;
    if (count < 4096) {  // a seek would drop the stream's buffer
      in_.ignore(std::streamsize(count));
    } else {
      in_.seekg(std::streamoff(at_));
    }
  }
  std::string take(size_t count) {
    expect(count <= size_ - at_);
    std::string bytes(count, '\0');
    expect(bool(in_.read(bytes.data(), std::ssize(bytes))));
    at_ += count;
    return bytes;
  }
  uint32_t number(size_t bytes, const Encoding& encoding) {
    std::string digits = take(bytes);
    if (!encoding.big_endian) std::ranges::reverse(digits);
    uint32_t value = 0;
    for (const unsigned char digit : digits) value = value << 8 | digit;
    return value;
  }

  Element next(const Encoding& encoding) {
    static constexpr std::string_view kLongTypes = "OB OD OF OL OV OW SQ SV UC UN UR UT UV";
    const uint32_t group = number(2, encoding);
    const uint32_t tag = group << 16 | number(2, encoding);
    if (!encoding.explicit_types || group == kItem >> 16) return {tag, "", number(4, encoding)};
    const std::string type = take(2);
    expect(is_type(type));
    if (kLongTypes.find(type) == std::string_view::npos) return {tag, type, number(2, encoding)};
    skip(2);
    return {tag, type, number(4, encoding)};
  }

  // With no file meta information, only the first element's type shows the encoding.
  std::string guessed_syntax() {
    const std::string start = take(6);
    in_.seekg(std::streamoff(at_ = 0));
    return is_type(start.substr(4)) ? "1.2.840.10008.1.2.1" : kImplicit;
  }

  void keep_value(const Element& element, const Encoding& encoding, DicomHeader::Values& to) {
    if (element.length > kLongestValue || element.type == "SQ")
      return skip_value(element, encoding, 0);
    to[element.tag] = take(element.length);
  }

  void keep_groups(const Element& sequence, const Encoding& encoding) {
    for_items(sequence, encoding, [&](const Element& frame, const Encoding& of_frame) {
      if (header_.frames.size() == kMaxFrames)
        refuse("has over {} frames. Export fewer in a file", kMaxFrames);
      DicomHeader::Values& to =
          sequence.tag == kSharedGroups ? header_.shared : header_.frames.emplace_back();
      for_children(frame.length, kItemEnd, of_frame, [&](const Element& group) {
        if (std::ranges::count(kReadGroups, group.tag) == 0) return skip_value(group, of_frame, 0);
        for_items(group, of_frame, [&](const Element& item, const Encoding& inner) {
          for_children(item.length, kItemEnd, inner,
                       [&](const Element& child) { keep_value(child, inner, to); });
        });
      });
    });
  }

  void skip_value(const Element& element, const Encoding& encoding, int depth) {
    if (element.length != kUndefinedLength && element.type != "SQ") return skip(element.length);
    expect(depth < kDeepestSequence);
    for_items(element, encoding, [&](const Element& item, const Encoding& inner) {
      if (element.tag == kPixelData) return skip(item.length);  // a fragment of compressed pixels
      for_children(item.length, kItemEnd, inner,
                   [&](const Element& child) { skip_value(child, inner, depth + 1); });
    });
  }
  void for_items(const Element& sequence, const Encoding& encoding,
                 const std::function<void(const Element&, const Encoding&)>& visit) {
    const Encoding inner = sequence.type == "UN" ? Encoding{.explicit_types = false} : encoding;
    for_children(sequence.length, kSequenceEnd, inner, [&](const Element& item) {
      expect(item.tag == kItem);
      visit(item, inner);
    });
  }
  void for_children(uint32_t length, uint32_t end_tag, const Encoding& encoding,
                    const std::function<void(const Element&)>& visit) {
    const uint64_t end = length == kUndefinedLength ? UINT64_MAX : at_ + length;
    while (at_ < end) {
      const Element child = next(encoding);
      if (child.tag == end_tag && length == kUndefinedLength) return;
      visit(child);
    }
    expect(at_ == end);
  }

  std::ifstream in_;
  uint64_t size_;
  uint64_t at_;
  DicomHeader header_;
};

}  // namespace

bool has_dicom_prefix(const fs::path& path) {
  std::array<char, kPreamble + 4> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return std::string_view(&start[kPreamble], 4) == "DICM";
}

bool starts_with_element(const fs::path& path) {
  std::array<char, 8> start{};
  // Groups 2 and 8 come first, and both begin with elements below 0x100.
  return std::ifstream(path, std::ios::binary).read(start.data(), start.size()) &&
         (start[0] == 2 || start[0] == 8) && start[1] == 0 && start[3] == 0 && start[7] == 0;
}

DicomHeader DicomHeader::read(const fs::path& path) {
  if (has_dicom_prefix(path)) return Walker(path, kPreamble + 4).walk();
  if (starts_with_element(path)) return Walker(path, 0).walk();
  refuse("does not start as a DICOM file does. Copy or export it again");
}

std::string DicomHeader::text(uint32_t tag, size_t frame) const {
  for (const Values* values :
       {frame < frames.size() ? &frames[frame] : &shared, &shared, &short_values}) {
    if (const auto found = values->find(tag); found != values->end())
      return boost::trim_copy_if(found->second, [](char c) { return c == ' ' || c == '\0'; });
  }
  return {};
}

std::vector<double> DicomHeader::decimals(uint32_t tag, size_t count, size_t frame) const {
  const std::vector<std::string> words = split_text(text(tag, frame), "\\");
  std::vector<double> values;
  for (const std::string& word : words) {
    if (const auto value = parse_number(boost::trim_copy(word))) values.push_back(*value);
  }
  return values.size() == count && words.size() == count ? values : std::vector<double>();
}

int DicomHeader::unsigned_short(uint32_t tag) const {
  const auto found = short_values.find(tag);
  if (found == short_values.end() || found->second.size() != 2) return 0;
  return uint8_t(found->second[big_endian ? 0 : 1]) << 8 |
         uint8_t(found->second[big_endian ? 1 : 0]);
}

}  // namespace ingot::formats

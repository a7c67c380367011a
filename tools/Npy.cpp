//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//

#include "Npy.h"

#include "mxq/Support/Error.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace mxq;

static constexpr StringLiteral kMagic = "\x93NUMPY";

/// The first entry for a dtype is the one that is written.
static constexpr std::pair<StringLiteral, DType> kDescriptors[] = {
    {"f4", DType::F32}, {"V2", DType::BF16}, {"f2", DType::F16},
    {"f8", DType::F64}, {"b1", DType::Bool}, {"u1", DType::I8},
    {"i1", DType::I8},  {"i2", DType::I16},  {"i4", DType::I32},
    {"i8", DType::I64}};

namespace {
struct NpyHeader {
  mxq::ArrayType type;
  bool isBigEndian;
  bool isColumnMajor;
};
} // namespace

/// The header is a Python dict. Returns what `value` captures after `key`.
static std::optional<StringRef> findField(StringRef header, StringRef key,
                                          StringRef value) {
  SmallVector<StringRef, 2> groups;
  if (!Regex(("'" + key + "': *" + value).str()).match(header, &groups))
    return std::nullopt;
  return groups[1];
}

static Expected<NpyHeader> parseHeader(StringRef text) {
  std::optional<StringRef> descriptor = findField(text, "descr", "'([^']+)'");
  std::optional<StringRef> order =
      findField(text, "fortran_order", "(True|False)");
  std::optional<StringRef> sizes = findField(text, "shape", "\\(([0-9, ]*)\\)");
  if (!descriptor || !order || !sizes)
    return makeError("the header does not describe a plain array");

  const auto *found = find_if(kDescriptors, [&](const auto &entry) {
    return entry.first == descriptor->drop_front();
  });
  if (found == std::end(kDescriptors))
    return makeError("unsupported dtype '{0}'", *descriptor);
  NpyHeader header{
      {found->second, {}}, descriptor->starts_with(">"), *order == "True"};
  for (StringRef size : split(sizes->rtrim(", "), ','))
    if (!size.empty() &&
        size.trim().getAsInteger(10, header.type.shape.emplace_back()))
      return makeError("the header has the bad size '{0}'", size);
  if (Error error = verifyShape(header.type.shape))
    return error;
  return header;
}

/// Converts a row-major linear index to a column-major one.
static int64_t toColumnMajor(int64_t index, ShapeRef shape) {
  int64_t offset = 0;
  for (int64_t size : reverse(shape)) {
    offset = offset * size + index % size;
    index /= size;
  }
  return offset;
}

Expected<Array> mxq::decodeNpy(StringRef file) {
  if (!file.consume_front(kMagic))
    return makeError("not a .npy file");
  DataExtractor reader(file, /*IsLittleEndian=*/true, /*AddressSize=*/0);
  DataExtractor::Cursor cursor(0);
  bool isVersion1 = reader.getU16(cursor) == 1;
  uint32_t length = isVersion1 ? reader.getU16(cursor) : reader.getU32(cursor);
  StringRef text = reader.getBytes(cursor, length);
  if (errorToBool(cursor.takeError()))
    return makeError("the file ends within its header");
  Expected<NpyHeader> header = parseHeader(text);
  if (!header)
    return header.takeError();

  StringRef data = file.drop_front(cursor.tell());
  int64_t width = getByteWidth(header->type.dtype);
  int64_t count = countElements(header->type.shape);
  if (static_cast<int64_t>(data.size()) != count * width)
    return makeError("shape {0} needs {1} bytes of data, but the file has {2}",
                     toString(header->type.shape), count * width, data.size());
  Expected<Array> array = Array::allocate(header->type);
  if (array && !header->isColumnMajor && !header->isBigEndian) {
    copy(data, array->as<char>());
    return array;
  }
  for (int64_t i = 0; array && i < count; ++i) {
    int64_t from = header->isColumnMajor ? toColumnMajor(i, array->shape) : i;
    char *element = array->as<char>() + i * width;
    copy(data.substr(from * width, width), element);
    if (header->isBigEndian)
      std::reverse(element, element + width);
  }
  return array;
}

std::string mxq::encodeNpyHeader(const Array &array) {
  const auto *found = find_if(kDescriptors, [&](const auto &entry) {
    return entry.second == array.dtype;
  });
  std::string header =
      ("{'descr': '<" + found->first + "', 'fortran_order': False, 'shape': (")
          .str();
  for (int64_t size : array.shape)
    header += std::to_string(size) + ", ";
  header += ")}";

  // The version and the header's length come first, and the data is aligned.
  std::string file = kMagic.str() + '\1' + '\0';
  size_t before = file.size() + 2;
  header.resize(alignTo(before + header.size() + 1, 64) - before - 1, ' ');
  header += '\n';
  file += static_cast<char>(header.size());
  file += static_cast<char>(header.size() >> 8);
  return file + header;
}

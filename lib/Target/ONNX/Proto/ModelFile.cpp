// Parsing and writing model files, and saying what a file is if not a model.

#include "ModelFile.h"

#include "Subgraphs.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "qfuse/Support/Files.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;
namespace io = google::protobuf::io;

/// How deep subgraphs may nest. Protobuf's own default allows 32.
constexpr unsigned maxNesting = 64;

using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;
using TensorVisitor = function_ref<void(TensorProto &)>;

static void visitTensors(onnx::SparseTensorProto &sparse, TensorVisitor visit) {
  visit(*sparse.mutable_values());
  visit(*sparse.mutable_indices());
}

static void visitTensors(GraphProto &graph, TensorVisitor visit);

static void visitTensors(AttributeProto &attribute, TensorVisitor visit) {
  if (attribute.has_t())
    visit(*attribute.mutable_t());
  for_each(*attribute.mutable_tensors(), visit);
  if (attribute.has_sparse_tensor())
    visitTensors(*attribute.mutable_sparse_tensor(), visit);
  for (onnx::SparseTensorProto &sparse : *attribute.mutable_sparse_tensors())
    visitTensors(sparse, visit);
  for (GraphProto *graph : getSubgraphs(attribute))
    visitTensors(*graph, visit);
}

static void visitTensors(Nodes &nodes, TensorVisitor visit) {
  for (NodeProto &node : nodes)
    for (AttributeProto &attribute : *node.mutable_attribute())
      visitTensors(attribute, visit);
}

static void visitTensors(GraphProto &graph, TensorVisitor visit) {
  for_each(*graph.mutable_initializer(), visit);
  for (onnx::SparseTensorProto &sparse : *graph.mutable_sparse_initializer())
    visitTensors(sparse, visit);
  visitTensors(*graph.mutable_node(), visit);
}

static void visitTensors(ModelProto &model, TensorVisitor visit) {
  visitTensors(*model.mutable_graph(), visit);
  for (onnx::FunctionProto &function : *model.mutable_functions()) {
    visitTensors(*function.mutable_node(), visit);
    for (AttributeProto &attribute : *function.mutable_attribute_proto())
      visitTensors(attribute, visit);
  }
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

constexpr StringLiteral lfsPrefix = "version https://git-lfs";

/// Names the formats that people mistake for ONNX. Empty for any other.
static StringRef recognize(StringRef bytes) {
  StringRef text = bytes.take_front(256);
  text.consume_front("\xEF\xBB\xBF");
  text = text.ltrim();
  if (text.starts_with(lfsPrefix))
    return "a Git LFS pointer; fetch the model with `git lfs pull`";
  if (text.starts_with("<"))
    return "an HTML or XML page; download the raw file instead";
  if (bytes.starts_with("PK\x03\x04"))
    return "a zip archive, such as a PyTorch checkpoint; export it to ONNX";
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)
    return "a Python pickle, such as a PyTorch checkpoint; export it to ONNX";
  if (bytes.starts_with("\x1F\x8B"))
    return "a gzip archive; unpack it";
  if (bytes.starts_with("\x89HDF"))
    return "an HDF5 file, such as a Keras model; export it to ONNX";
  if (bytes.starts_with("\x93NUMPY"))
    return "a NumPy array";
  if (bytes.starts_with("GGUF"))
    return "a GGUF file";
  if (bytes.substr(4, 4) == "TFL3")
    return "a TensorFlow Lite model";
  if (bytes.substr(4, 4) == "ORTM")
    return "in ONNX Runtime's own format; use the model that it was made from";
  if (bytes.substr(8, 2) == "{\"")
    return "a safetensors file, which holds weights but no graph";
  if (all_of(text, [](char c) { return isPrint(c) || isSpace(c); }))
    return "text";
  return "";
}

static unsigned measureNesting(Nodes &nodes) {
  unsigned depth = 0;
  for (NodeProto &node : nodes)
    for (AttributeProto &attribute : *node.mutable_attribute())
      for (GraphProto *graph : getSubgraphs(attribute))
        depth = std::max(depth, 1 + measureNesting(*graph->mutable_node()));
  return depth;
}

namespace {
/// The files that a model's tensors point into.
class ExternalData {
public:
  explicit ExternalData(StringRef folder) : folder(folder) {}

  Error load(TensorProto &tensor);

private:
  Expected<StringRef> open(StringRef location);

  StringRef folder;
  /// By real path.
  StringMap<std::unique_ptr<MemoryBuffer>> files;
  /// Tensors may share their bytes, but not so often that memory runs out.
  uint64_t allowance = 1 << 26;
};
} // namespace

/// The Hugging Face cache keeps a repository's files in REPO/blobs, and links
/// to them from REPO/snapshots. Both paths are real ones.
static bool isOwnBlob(StringRef path, StringRef modelFolder) {
  StringRef blobs = sys::path::parent_path(path);
  return sys::path::filename(blobs) == "blobs" &&
         sys::path::filename(sys::path::parent_path(blobs)).contains("--") &&
         modelFolder.starts_with(
             (sys::path::parent_path(blobs) + "/snapshots/").str());
}

Expected<StringRef> ExternalData::open(StringRef location) {
  if (folder.empty())
    return refuse("the model did not come from a folder");
  if (location.contains('\0') || sys::path::has_root_path(location) ||
      is_contained(
          make_range(sys::path::begin(location), sys::path::end(location)),
          ".."))
    return refuse("it is outside the model's folder");
  SmallString<128> root, path;
  std::error_code error = sys::fs::real_path(folder, root);
  if (!error)
    error = sys::fs::real_path(root + "/" + location, path);
  if (error)
    return errorCodeToError(error);
  if (!root.ends_with("/"))
    root += "/";
  if (!sys::fs::is_regular_file(path))
    return refuse("it is not a file");
  if (!path.starts_with(root) && !isOwnBlob(path, root))
    return refuse("it is a link to a file outside the model's folder");

  std::unique_ptr<MemoryBuffer> &file = files[path];
  if (!file) {
    auto opened = MemoryBuffer::getFile(path, /*IsText=*/false,
                                        /*RequiresNullTerminator=*/false);
    if (!opened)
      return errorCodeToError(opened.getError());
    file = std::move(*opened);
    allowance += 4 * file->getBufferSize();
  }
  if (file->getBuffer().starts_with(lfsPrefix))
    return refuse("it is " + recognize(file->getBuffer()));
  return file->getBuffer();
}

Error ExternalData::load(TensorProto &tensor) {
  StringRef location, offsetText = "0", lengthText;
  for (const onnx::StringStringEntryProto &entry : tensor.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    else if (entry.key() == "offset")
      offsetText = entry.value();
    else if (entry.key() == "length")
      lengthText = entry.value();
  }
  auto fail = [&](const Twine &why) {
    return refuse("cannot read tensor '" + tensor.name() +
                  "' from its external data '" + location + "': " + why);
  };
  Expected<StringRef> file = open(location);
  if (!file)
    return fail(toString(file.takeError()));
  Expected<uint64_t> needed = getRawSize(tensor);
  if (!needed)
    return fail(toString(needed.takeError()));

  uint64_t offset = 0, length = *needed;
  if (offsetText.getAsInteger(10, offset) ||
      (!lengthText.empty() && lengthText.getAsInteger(10, length)))
    return fail("its offset or length is not a number of bytes");
  if (offset > file->size() || length > file->size() - offset)
    return fail("the file is too short: it has " + Twine(file->size()) +
                " bytes, and the tensor takes " + Twine(length) +
                " from offset " + Twine(offset));
  if (length > allowance)
    return fail("the tensors read the same bytes more than four times over");
  allowance -= length;
  tensor.mutable_raw_data()->assign(file->data() + offset, length);
  tensor.clear_external_data();
  tensor.clear_data_location();
  return Error::success();
}

bool onnxio::parseMessage(StringRef bytes,
                          google::protobuf::MessageLite &message) {
  if (bytes.size() > maxMessageBytes)
    return false;
  io::CodedInputStream stream(bytes.bytes_begin(), bytes.size());
  // A subgraph is three messages deep; the rest is for nested types.
  stream.SetRecursionLimit(3 * maxNesting + 32);
  return message.MergeFromCodedStream(&stream) &&
         stream.ConsumedEntireMessage();
}

std::set<std::string> onnxio::findLocations(StringRef bytes) {
  std::set<std::string> locations;
  ModelProto model;
  if (bytes.contains("location") && parseMessage(bytes, model))
    visitTensors(model, [&](TensorProto &tensor) {
      for (const onnx::StringStringEntryProto &entry : tensor.external_data())
        if (entry.key() == "location")
          locations.insert(entry.value());
    });
  return locations;
}

Error onnxio::readModel(StringRef bytes, StringRef dataFolder,
                        ModelProto &model) {
  if (bytes.empty())
    return refuse("the file is empty");
  bool parsed = parseMessage(bytes, model);
  bool hasGraph = model.has_graph();
  // What was parsed before a failure is still there.
  if (measureNesting(*model.mutable_graph()->mutable_node()) > maxNesting)
    return refuse("subgraphs nest deeper than the limit of " +
                  Twine(maxNesting) + " levels");
  if (!parsed || !hasGraph) {
    if (StringRef format = recognize(bytes); !format.empty())
      return refuse("this is not an ONNX model: it is " + format);
    if (bytes.size() > maxMessageBytes)
      return refuse("the file is over 2 GB, which ONNX allows only with "
                    "external data");
    if (!model.has_ir_version())
      return refuse("this is not an ONNX model, or its start is corrupt");
    return refuse(parsed ? "the model has no graph; it may be truncated"
                         : "the model is truncated or corrupt");
  }

  model.clear_training_info();
  ExternalData data(dataFolder);
  Error error = Error::success();
  visitTensors(model, [&](TensorProto &tensor) {
    if (!error && tensor.data_location() == TensorProto::EXTERNAL)
      error = data.load(tensor);
  });
  return error;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

namespace {
struct StreamAdaptor final : io::CopyingOutputStream {
  explicit StreamAdaptor(raw_ostream &os) : os(os) {}
  bool Write(const void *buffer, int size) override {
    os.write(static_cast<const char *>(buffer), size);
    return true;
  }
  raw_ostream &os;
};
} // namespace

/// Needs the sizes that `ByteSizeLong` leaves in the messages.
static void serialize(const ModelProto &model, raw_ostream &os) {
  StreamAdaptor adaptor(os);
  io::CopyingOutputStreamAdaptor blocks(&adaptor, /*block_size=*/1 << 18);
  io::CodedOutputStream stream(&blocks);
  model.SerializeWithCachedSizes(&stream);
}

Error onnxio::writeModel(const ModelProto &model, raw_ostream &os) {
  if (model.ByteSizeLong() > maxMessageBytes)
    return refuse("the model is over 2 GB, so it needs external data, and "
                  "must be written to a file");
  serialize(model, os);
  return Error::success();
}

static void moveOut(TensorProto &tensor, StringRef location, raw_ostream &os) {
  // Shape inference reads only inline tensors, and runtimes map whole pages.
  constexpr size_t minBytes = 1024, pageBytes = 4096;
  size_t length = tensor.raw_data().size();
  if (length < minBytes)
    return;
  os.write_zeros(alignTo(os.tell(), pageBytes) - os.tell());
  auto add = [&](const char *key, const Twine &value) {
    onnx::StringStringEntryProto &entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value.str());
  };
  add("location", location);
  add("offset", Twine(os.tell()));
  add("length", Twine(length));
  tensor.set_data_location(TensorProto::EXTERNAL);
  os << tensor.raw_data();
  tensor.clear_raw_data();
}

Error onnxio::writeModelFile(ModelProto &model, StringRef path) {
  return writeWhole(path, [&](raw_fd_ostream &os, StringRef draft) -> Error {
    if (model.ByteSizeLong() <= maxMessageBytes) {
      serialize(model, os);
      return Error::success();
    }
    std::string dataPath = (draft + ".data").str();
    return writeWhole(dataPath, [&](raw_fd_ostream &data, StringRef) -> Error {
      visitTensors(model, [&](TensorProto &tensor) {
        moveOut(tensor, sys::path::filename(dataPath), data);
      });
      if (model.ByteSizeLong() > maxMessageBytes)
        return refuse("the model is over 2 GB even without its weights");
      serialize(model, os);
      return Error::success();
    });
  });
}

// Writing either all of a command's output files or none. Every command writes
// through this.

#ifndef QFUSE_RUNTIME_OUTPUTS_H
#define QFUSE_RUNTIME_OUTPUTS_H

#include <filesystem>
#include <list>
#include <string_view>
#include <vector>

namespace qfuse::runtime {

/// A private folder. The destructor removes it with all its contents.
class TemporaryFolder {
public:
  /// An empty `parent` stands for the system's folder for temporary files.
  explicit TemporaryFolder(std::filesystem::path parent = {});
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  const std::filesystem::path &get() const { return path; }

private:
  std::filesystem::path path;
};

/// Each output is first written as a *draft* in a temporary folder. No output
/// is touched before `commit`. Every failure is an `Error`.
class Outputs {
public:
  /// No output may replace one of these files.
  explicit Outputs(std::vector<std::filesystem::path> inputs = {})
      : inputs(std::move(inputs)) {}
  Outputs(const Outputs &) = delete;

  /// Checks that `path` can be written, and returns the path of its draft.
  /// Other files that are written beside the draft end up beside `path`.
  std::filesystem::path add(const std::filesystem::path &path);

  /// Puts the drafts in place. A replaced file keeps its mode, a link keeps
  /// pointing to it, and a pipe or a device is written to.
  void commit();

private:
  struct Output {
    Output(std::filesystem::path given, std::filesystem::path target,
           bool isStream, std::filesystem::path parent)
        : given(std::move(given)), target(std::move(target)),
          isStream(isStream), drafts(std::move(parent)) {}

    std::filesystem::path given, target;
    bool isStream;
    TemporaryFolder drafts;
  };
  void check(const std::filesystem::path &given,
             const std::filesystem::path &target) const;

  std::vector<std::filesystem::path> inputs;
  std::list<Output> outputs;
};

/// Writes one file through `Outputs`.
void writeFile(const std::filesystem::path &path, std::string_view bytes);

/// For a program's `main`. From now on SIGINT, SIGTERM and SIGHUP remove all
/// temporary folders and end the process at once, but never inside a commit.
void stopOnSignals();

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_OUTPUTS_H

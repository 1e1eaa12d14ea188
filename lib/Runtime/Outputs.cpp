// A draft lies in a hidden folder beside its target, so that a rename puts it
// in place.

#include "qfuse/Runtime/Outputs.h"

#include "Message.h"

#include <csignal>
#include <cstring>
#include <fstream>
#include <mutex>
#include <semaphore.h>
#include <set>
#include <sys/stat.h>
#include <thread>
#include <unistd.h>

namespace fs = std::filesystem;

namespace qfuse::runtime {

namespace {
/// The folders that a signal must remove. Holding the mutex holds signals off.
struct Registry {
  std::mutex mutex;
  std::set<fs::path> folders;

  /// Never destroyed, since a signal may come while the process exits.
  static Registry &get() {
    static auto *registry = new Registry;
    return *registry;
  }
};
} // namespace

static std::error_code lastError() { return {errno, std::generic_category()}; }

[[noreturn]] static void refuse(const fs::path &path, std::string_view why) {
  fail("cannot write '", path.string(), "': ", why);
}

TemporaryFolder::TemporaryFolder(fs::path parent) {
  std::error_code error;
  if (parent.empty())
    parent = fs::temp_directory_path(error);
  std::string name = parent / ".qfuse-XXXXXX";
  std::scoped_lock lock(Registry::get().mutex);
  if (!error && !mkdtemp(name.data()))
    error = lastError();
  if (error)
    fail("cannot create a temporary folder: ", error.message());
  path = fs::absolute(name);
  Registry::get().folders.insert(path);
}

TemporaryFolder::~TemporaryFolder() {
  std::scoped_lock lock(Registry::get().mutex);
  std::error_code ignored;
  fs::remove_all(path, ignored);
  Registry::get().folders.erase(path);
}

//===----------------------------------------------------------------------===//
// Outputs
//===----------------------------------------------------------------------===//

/// The file that `path` leads to, which need not exist.
static fs::path follow(fs::path path) {
  while (fs::is_symlink(path))
    path = path.parent_path() / fs::read_symlink(path);
  return fs::weakly_canonical(fs::absolute(path));
}

void Outputs::check(const fs::path &given, const fs::path &target) const {
  if (fs::is_directory(target) || !target.has_filename())
    refuse(given, "it is a folder");
  std::error_code missing;
  for (const fs::path &input : inputs)
    if (fs::equivalent(input, target, missing))
      refuse(given,
             concat("that would replace the input '", input.string(), "'"));
  if (fs::exists(target) && access(target.c_str(), W_OK) != 0)
    refuse(given, lastError().message());
}

fs::path Outputs::add(const fs::path &path) try {
  if (path.empty())
    refuse(path, "the name is empty");
  if (fs::is_other(path))
    return outputs.emplace_back(path, path, true, fs::path()).drafts.get() /
           path.filename();
  fs::path target = follow(path);
  check(path, target);
  for (const Output &other : outputs)
    if (other.target == target)
      refuse(path, "another output goes there too");
  if (access((target.parent_path() / "").c_str(), W_OK | X_OK) != 0)
    refuse(path, lastError().message());
  return outputs.emplace_back(path, target, false, target.parent_path())
             .drafts.get() /
         target.filename();
} catch (const fs::filesystem_error &error) {
  refuse(path, error.code().message());
}

static void send(const fs::path &draft, const fs::path &stream) {
  std::ifstream from(draft, std::ios::binary);
  std::ofstream to(stream, std::ios::binary);
  if (from.peek() != EOF)
    to << from.rdbuf();
  bool isWhole = from.peek() == EOF;
  to.close();
  if (!to || !isWhole)
    refuse(stream, lastError().message());
}

namespace {
/// The renames of a commit, which are undone unless all succeed.
class Renames {
public:
  void add(fs::path draft, fs::path target) {
    moves.emplace_back(std::move(draft), std::move(target));
  }
  void run();

private:
  std::vector<std::pair<fs::path, fs::path>> moves;
};
} // namespace

void Renames::run() {
  std::scoped_lock lock(Registry::get().mutex);
  auto getBackup = [](fs::path draft) { return draft += ".old"; };
  std::vector<bool> existed;
  std::error_code error, ignored;
  for (const auto &[draft, target] : moves) {
    struct stat old{};
    bool exists = stat(target.c_str(), &old) == 0;
    if (exists) {
      // The new file's group must not gain what the old one's had.
      if (chown(draft.c_str(), old.st_uid, old.st_gid) != 0 &&
          chown(draft.c_str(), -1, old.st_gid) != 0)
        old.st_mode &= ~S_IRWXG;
      chmod(draft.c_str(), old.st_mode & ACCESSPERMS);
      fs::create_hard_link(target, getBackup(draft), ignored);
    }
    fs::rename(draft, target, error);
    if (error)
      break;
    existed.push_back(exists);
  }
  if (!error)
    return;
  for (size_t i = 0; i < existed.size(); ++i)
    if (existed[i])
      fs::rename(getBackup(moves[i].first), moves[i].second, ignored);
    else
      fs::remove(moves[i].second, ignored);
  refuse(moves[existed.size()].second, error.message());
}

void Outputs::commit() try {
  Renames renames;
  std::vector<std::pair<fs::path, fs::path>> streams;
  for (const Output &output : outputs)
    for (const fs::path &draft : fs::directory_iterator(output.drafts.get())) {
      bool isMain = draft.filename() == output.target.filename();
      if (output.isStream && !isMain)
        refuse(output.given, "the result is several files, and a pipe or a "
                             "device can take only one");
      if (output.isStream) {
        streams.emplace_back(draft, output.target);
        continue;
      }
      fs::path target = output.target.parent_path() / draft.filename();
      check(isMain ? output.given : target, target);
      renames.add(draft, target);
    }
  for (const auto &[draft, stream] : streams)
    send(draft, stream);
  renames.run();
  outputs.clear();
} catch (const fs::filesystem_error &error) {
  refuse(error.path1(), error.code().message());
}

void writeFile(const fs::path &path, std::string_view bytes) {
  Outputs outputs;
  std::ofstream file(outputs.add(path), std::ios::binary);
  file << bytes;
  file.close();
  if (!file)
    refuse(path, lastError().message());
  outputs.commit();
}

//===----------------------------------------------------------------------===//
// Signals
//===----------------------------------------------------------------------===//

static sem_t signalled;
static volatile std::sig_atomic_t caught = 0;

/// A handler may do next to nothing, so a thread waits to do the work.
static void awaitSignal() {
  while (sem_wait(&signalled) != 0)
    ;
  Registry::get().mutex.lock();
  for (const fs::path &folder : Registry::get().folders) {
    // Under another name, the folder gets no more files from other threads.
    fs::path doomed = folder.string() + "-gone";
    std::error_code ignored;
    fs::rename(folder, doomed, ignored);
    fs::remove_all(doomed, ignored);
  }
  constexpr int killedBySignal = 128;
  _exit(killedBySignal + caught);
}

void stopOnSignals() {
  sem_init(&signalled, 0, 0);
  std::thread(awaitSignal).detach();
  auto handle = [](int number) {
    caught = number;
    sem_post(&signalled);
  };
  for (int number : {SIGINT, SIGTERM, SIGHUP})
    // A signal that is ignored, as under nohup, stays so.
    if (std::signal(number, handle) == SIG_IGN)
      std::signal(number, SIG_IGN);
}

} // namespace qfuse::runtime

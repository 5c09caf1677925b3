#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iterator>

#include "tests/support/targets.h"

namespace ingot::test {
namespace {

std::vector<char*> null_ended(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  std::ranges::transform(strings, std::back_inserter(pointers),
                         [](std::string& s) { return s.data(); });
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Process::Process(const fs::path& folder, const std::vector<std::string>& arguments,
                 rlim_t largest_file) {
  std::vector<std::string> line{build_folder() / "bin/ingot"};
  line.insert(line.end(), arguments.begin(), arguments.end());
  const char* libraries = std::getenv("LD_LIBRARY_PATH");
  std::vector<std::string> variables{
      "XDG_CACHE_HOME=" + (folder / "cache").string(),
      "CUDA_VISIBLE_DEVICES=", fmt::format("LD_LIBRARY_PATH={}", libraries ? libraries : "")};
  const std::vector<char*> argv = null_ended(line);
  const std::vector<char*> environment = null_ended(variables);
  const std::array streams{streams_ / "out", streams_ / "err"};
  const rlimit limit{largest_file, largest_file};
  id_ = fork();
  if (id_ != 0) return;
  for (int i = 0; i < 2; ++i) dup2(open(streams[i].c_str(), O_WRONLY | O_CREAT, 0600), i + 1);
  if (largest_file != RLIM_INFINITY) setrlimit(RLIMIT_FSIZE, &limit);
  if (chdir(folder.c_str()) == 0) execve(argv[0], argv.data(), environment.data());
  _exit(127);
}

Process::~Process() {
  if (id_ <= 0) return;
  signal(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::wait_until(const std::function<bool()>& holds) const {
  while (!holds()) {
    siginfo_t ended{};
    waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0) break;
    usleep(1000);
  }
  EXPECT_TRUE(holds()) << contents_of(streams_ / "err");
}

void Process::signal(int number) const {
  if (id_ > 0) kill(id_, number);
}

Outcome Process::finish() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          contents_of(streams_ / "out"), contents_of(streams_ / "err")};
}

std::vector<std::string> words(const std::string& line) {
  std::istringstream in(line);
  return {std::istream_iterator<std::string>(in), {}};
}

}  // namespace ingot::test

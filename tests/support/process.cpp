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
                 const Options& options) {
  const std::string program = build_folder() / "bin" / options.program;
  std::vector<std::string> line{program};
  if (options.under_mpirun)
    line = words(
        "/usr/bin/env mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl "
        "self,vader");
  for (const std::string& word : arguments)
    line.push_back(options.under_mpirun && word == "ingot" ? program : word);
  if (options.emulated_gpus)
    fs::create_symlink(build_folder() / "lib/libingot_cuda_emulated.so",
                       streams_ / "libingot_cuda.so");

  const auto inherited = [](const char* name) {
    return std::getenv(name) ? std::getenv(name) : "";
  };
  std::vector<std::string> variables{
      "XDG_CACHE_HOME=" + (folder / "cache").string(),
      "CUDA_VISIBLE_DEVICES=",
      "HOME=" + streams_.path().string(),
      fmt::format("PATH={}", inherited("PATH")),
      fmt::format("TSAN_OPTIONS={}", inherited("TSAN_OPTIONS")),
      fmt::format("LD_LIBRARY_PATH={}:{}", streams_.path().string(), inherited("LD_LIBRARY_PATH"))};
  if (options.variable) variables.emplace_back(options.variable);
  const rlim_t largest_file = options.largest_file;
  const std::vector<char*> argv = null_ended(line);
  const std::vector<char*> environment = null_ended(variables);
  const std::array streams{streams_ / "out", streams_ / "err"};
  const rlimit limit{largest_file, largest_file};
  const rlimit memory{options.max_memory, options.max_memory};
  id_ = fork();
  if (id_ != 0) return;
  for (int i = 0; i < 2; ++i) dup2(open(streams[i].c_str(), O_WRONLY | O_CREAT, 0600), i + 1);
  if (largest_file != RLIM_INFINITY) setrlimit(RLIMIT_FSIZE, &limit);
  if (memory.rlim_cur != RLIM_INFINITY) setrlimit(RLIMIT_AS, &memory);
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

pid_t Process::child(int index) const {
  std::ifstream children(fmt::format("/proc/{0}/task/{0}/children", id_));
  for (pid_t child = 0; children >> child;) {
    const std::string variable = fmt::format("OMPI_COMM_WORLD_RANK={}", index) + '\0';
    if (contents_of(fmt::format("/proc/{}/environ", child)).find(variable) != std::string::npos)
      return child;
  }
  throw std::runtime_error("mpirun has no such process");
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

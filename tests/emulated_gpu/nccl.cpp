// A stand-in for NCCL between threads of one process. It enforces the non-blocking API's contract.
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "tests/emulated_gpu/stream.h"

using namespace ingot::emulated;

namespace {

struct World {
  struct Member {
    int gpu = -1;
    bool in_progress = true, aborted = false, arrived = false, served = false;
    void* data = nullptr;
    size_t count = 0;
    bool bf16 = false;
  };
  std::vector<Member> members;

  void sum() {
    std::vector<float> total(members[0].count);
    for (const Member& m : members) {
      expect(m.count == total.size() && m.bf16 == members[0].bf16,
             "all ranks enqueue the same collectives in one order");
      std::ranges::transform(total, read_floats(m.data, m.count, m.bf16), total.begin(),
                             std::plus<>());
    }
    for (Member& m : members) {
      write_floats(m.data, total, m.bf16);
      m.arrived = false;
      m.served = true;
    }
  }
  bool any_aborted() const { return std::ranges::any_of(members, &Member::aborted); }
};

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's header declares this name.
  std::shared_ptr<World> world;
  int rank;
  std::shared_ptr<int> graph_token = std::make_shared<int>();  // held by each captured all-reduce

  World::Member& own() const { return world->members[rank]; }
};

const char* ncclGetErrorString(ncclResult_t) { return "an emulated error"; }
const char* ncclGetLastError(ncclComm_t) { return "the network is down"; }
ncclResult_t ncclGetVersion(int* version) { return *version = NCCL_VERSION_CODE, ncclSuccess; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int issued = 0;
  const Lock lock;
  ++issued;
  std::memcpy(id->internal + 8, &issued, sizeof issued);  // a real id also contains zero bytes
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  static std::map<std::string, std::shared_ptr<World>> worlds;
  const Lock lock;
  expect(config->blocking == 0, "only a non-blocking communicator may be aborted");
  auto& world = worlds[{id.internal, sizeof id}];
  if (!world) world = std::make_shared<World>(World{std::vector<World::Member>(ranks)});
  expect(std::ranges::count(world->members, current_gpu(), &World::Member::gpu) == 0,
         "each rank has its own GPU");
  world->members.at(rank).gpu = current_gpu();
  *comm = new ncclComm{world, rank};
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Lock lock;
  comm->own().in_progress = std::ranges::count(comm->world->members, -1, &World::Member::gpu) > 0;
  *state = comm->own().in_progress ? ncclInProgress : ncclSuccess;
  if (comm->world->any_aborted() || ingot_emulated_controls.network_down) *state = ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  const Lock lock;
  expect(!comm->own().in_progress, "a call that is in progress is polled to its end");
  expect(from == to && op == ncclSum && (type == ncclFloat32 || type == ncclBfloat16),
         "it is a sum in place");
  comm->own().in_progress = true;
  const ncclComm self{comm->world, comm->rank, is_capturing(stream) ? comm->graph_token : nullptr};
  const auto try_run = [=] {
    World::Member& own = self.own();
    if (own.aborted) return true;
    if (!own.served) {
      own = {own.gpu, own.in_progress, false, true, false, to, count, type == ncclBfloat16};
      const bool all_here = std::ranges::all_of(self.world->members, &World::Member::arrived);
      if (all_here && !self.world->any_aborted() && !ingot_emulated_controls.network_down)
        self.world->sum();
    }
    return std::exchange(own.served, false);
  };
  enqueue(stream, {try_run, [self] { return !self.world->any_aborted(); }});
  return ncclInProgress;
}

// As in NCCL, this blocks while any CUDA graph holds the communicator.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto held = [&] {
    const Lock lock;
    comm->own().aborted = true;
    return comm->graph_token.use_count() > 1;
  };
  while (held()) std::this_thread::yield();
  return delete comm, ncclSuccess;
}

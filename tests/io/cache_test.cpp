#include <sys/stat.h>

#include "io/tensors/tensor_cache.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

class Cache : public testing::Test {
 protected:
  static constexpr int kEntryBytes = 100'000;

  TensorCache run() const { return {root_, CacheFolder::Kind::unet}; }
  // Whether it had to be made.
  static bool misses(TensorCache& cache, const std::string& name, const char* variant = nullptr) {
    bool made = false;
    usleep(12'000);  // a file's time moves in steps
    cache.get({Digest().add(name), variant ? std::optional(Digest().add(variant)) : std::nullopt},
              [&] {
                made = true;
                return TensorFile{{{"image", HostTensor(DType::u8, {kEntryBytes})}}, {}};
              });
    return made;
  }
  bool misses_in_a_run(const std::string& name, const char* variant = nullptr) const {
    TensorCache cache = run();
    return misses(cache, name, variant);
  }

  Scratch folder_;
  fs::path root_ = folder_ / "ingot";
  CacheFolder whole_{root_};
};

TEST_F(Cache, OnlyItsOwnerCanReadIt) {
  const mode_t before = umask(0);
  misses_in_a_run("a");
  umask(before);
  int seen = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder_.path())) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
    seen += entry.is_regular_file();
  }
  EXPECT_EQ(seen, 1);
}

TEST_F(Cache, TheLeastRecentlyUsedGiveWay) {
  whole_.set_limit(3 * kEntryBytes + 5000);
  for (const char* name : {"a", "b", "c", "a", "d"}) misses_in_a_run(name);
  EXPECT_EQ(whole_.usage().entries, 3);
  for (const char* name : {"c", "a", "d"}) EXPECT_FALSE(misses_in_a_run(name)) << name;
  EXPECT_TRUE(misses_in_a_run("b"));
}

TEST_F(Cache, NothingIsTakenFromALiveRunNorFromTheUser) {
  whole_.set_limit(0);
  const fs::path mine = folder_.write("ingot/cases/model.safetensors", "mine");
  {
    TensorCache live = run();
    misses(live, "a");
    misses_in_a_run("b");
    whole_.trim(0);
    EXPECT_EQ(whole_.usage().entries, 1);
    EXPECT_EQ(whole_.usage().leased_bytes, whole_.usage().bytes);
    EXPECT_FALSE(misses(live, "a"));
  }
  // The lease of a run that was killed holds nothing.
  folder_.write("ingot/.ingot-leases/dead", "cases/" + Digest().add("a").hex() + ".safetensors\n");
  whole_.trim(0);
  EXPECT_EQ(whole_.usage().entries, 0);
  EXPECT_EQ(contents_of(mine), "mine");
}

TEST_F(Cache, ANewVariantTakesTheOldOnesPlaceOnceThatIsFree) {
  {
    TensorCache live = run();
    misses(live, "a", "five cases");
    misses_in_a_run("a", "six cases");
    EXPECT_EQ(whole_.usage().entries, 2);
  }
  misses_in_a_run("a", "seven cases");
  EXPECT_EQ(whole_.usage().entries, 1);
  EXPECT_FALSE(misses_in_a_run("a", "seven cases"));
}

}  // namespace
}  // namespace ingot::test

#include "tests/api/library.h"

#include "io/image/photograph.h"
#include "io/tensors/safetensors.h"

namespace ingot::test {
namespace {

TEST(LibraryVersion, IsTheHeadersAndTheProgramsOwn) {
  EXPECT_EQ(ingot_version(),
            fmt::format("{}.{}.{}", INGOT_VERSION_MAJOR, INGOT_VERSION_MINOR, INGOT_VERSION_PATCH));
  EXPECT_STREQ(ingot_version(), INGOT_VERSION);
}

// Programs that were compiled against the header rely on these.
static_assert(sizeof(ingot_call) == 40 && sizeof(ingot_options) == 32 &&
              sizeof(ingot_model_info) == 40 && sizeof(ingot_volume) == 168 &&
              sizeof(ingot_labels) == 24 && sizeof(ingot_click) == 32 &&
              sizeof(ingot_photograph) == 40 && sizeof(ingot_box) == 16 &&
              sizeof(ingot_landmark) == 20);

TEST_F(Library, GivesTheLabelsOfPredict) {
  for (const char* name : {"run", "rnet", "phtrans"}) {
    const fs::path model = lively(name);
    EXPECT_EQ(segmented(opened(model), volume_), predicted(model)) << name;
  }
}

TEST_F(Library, TakesSettingsFoldsAndShearAsPredictDoes) {
  for (const char* fold : {"folds/fold_0", "folds/fold_1"}) fs::create_directories(folder_ / fold);
  fs::copy(lively("run"), folder_ / "folds/fold_0/model.safetensors");
  fs::copy(stored_model("run/model.safetensors"), folder_ / "folds/fold_1");
  VolumeHeader sheared{scan_.geometry()};
  sheared.geometry.axes[0] = unit({0.2, 0, -1});
  fs::remove(folder_ / "scan.nii");
  write_image(folder_ / "scan.nii", sheared, scan_.voxels);
  take("scan.nii");

  LabelValues values(scan_.voxels.size());
  const ingot_labels labels = labels_over(values);
  const ingot_options strict{"CPU", "data.resample_sheared: no", "", nullptr};
  EXPECT_TRUE(
      gives(ingot_segment(opened(folder_ / "folds", strict).get(), &volume_, &labels, nullptr),
            INGOT_BAD_INPUT, "is sheared"));
  const ingot_options changed{"CPU", "data: {reorient: yes}\r\nprediction.mirror: false", "",
                              nullptr};
  EXPECT_EQ(segmented(opened(folder_ / "folds", changed), volume_),
            predicted("folds",
                      "--set data.reorient=true --set "
                      "prediction.mirror=false"));
}

TEST_F(Library, ReadsEveryTypeOfVoxelAtAnyAddress) {
  const ModelHandle model = opened(lively("run"), {"cpu", "prediction.mirror: false", "", nullptr});
  const LabelValues wanted = segmented(model, volume_);
  int32_t type = INGOT_UINT8;
  const auto check = [&]<class T>(T) {
    const std::vector<T> voxels(scan_.voxels.begin(), scan_.voxels.end());
    std::vector<std::byte> odd(1 + voxels.size() * sizeof(T));
    std::ranges::copy(std::as_bytes(std::span(voxels)), odd.begin() + 1);
    ingot_volume volume = volume_;
    volume.data = &odd[1], volume.bytes = odd.size() - 1, volume.type = type++;
    std::vector<uint8_t> narrow(wanted.size());
    const ingot_labels labels{narrow.data(), narrow.size(), INGOT_HOST, INGOT_UINT8};
    EXPECT_TRUE(gives(ingot_segment(model.get(), &volume, &labels, nullptr), INGOT_OK));
    EXPECT_TRUE(std::ranges::equal(narrow, wanted)) << volume.type;
  };
  std::apply([&](auto... each) { (check(each), ...); },
             std::tuple<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t,
                        float, double>());
}

TEST_F(Library, ASessionGivesTheLabelsOfPredictAfterEachClick) {
  const fs::path path = lively("rnet");
  ModelHandle model = opened(path);
  const SessionHandle session = session_on(model, volume_);
  const SessionHandle other = session_on(model, volume_);
  const LabelValues unclicked = segmented(model, volume_);
  model.reset();

  folder_.write("clicks.csv", "i,j,k,label\n3,4,5,foreground\n8,2,6,background\n");
  const LabelValues wanted = predicted(path, "--clicks clicks.csv");
  EXPECT_NE(wanted, unclicked);
  const auto [x, y, z] = scan_.geometry().to_world({6, 2, 8});
  for (const ingot_click second : {ingot_click{{8, 2, 6}, INGOT_VOXELS, INGOT_BACKGROUND},
                                   {{x, y, z}, INGOT_LPS, INGOT_BACKGROUND},
                                   {{-x, -y, z}, INGOT_RAS, INGOT_BACKGROUND}}) {
    EXPECT_EQ(refined(session, {{{3, 4, 5}, INGOT_VOXELS, INGOT_FOREGROUND}, second}), wanted);
    EXPECT_EQ(refined(other, {}), unclicked);
  }

  LabelValues values(wanted.size());
  const ingot_labels labels = labels_over(values);
  const auto click = [&](const ingot_click& bad) {
    const std::array clicks{ingot_click{{1, 1, 1}, INGOT_VOXELS, INGOT_FOREGROUND}, bad};
    return ingot_session_refine(session.get(), clicks.data(), 2, &labels, nullptr);
  };
  EXPECT_TRUE(gives(click({{1, 99, 1}, INGOT_VOXELS, INGOT_FOREGROUND}), INGOT_BAD_INPUT,
                    "clicks[1]: is outside"));
  EXPECT_TRUE(
      gives(click({{NAN, 1, 1}, INGOT_LPS, INGOT_FOREGROUND}), INGOT_BAD_INPUT, "is outside"));
  EXPECT_TRUE(
      gives(click({{1, 1, 1}, 0, INGOT_FOREGROUND}), INGOT_INVALID_ARGUMENT, "coordinates"));
  EXPECT_TRUE(gives(click({{1, 1, 1}, INGOT_VOXELS, 0}), INGOT_INVALID_ARGUMENT, "kind"));
  EXPECT_TRUE(gives(ingot_session_refine(session.get(), nullptr, 1, &labels, nullptr),
                    INGOT_INVALID_ARGUMENT, "clicks is null"));
  EXPECT_TRUE(gives(ingot_session_refine(nullptr, nullptr, 0, &labels, nullptr),
                    INGOT_INVALID_ARGUMENT, "session is null"));
  EXPECT_EQ(refined(session, {}), unclicked);
}

TEST_F(Library, FindsTheLandmarksOfPredictInEveryFormat) {
  const fs::path photo = stored_model("faces/face_1.png");
  Picture picture = read_photograph(photo).picture;
  for (Colour& colour : picture.pixels)
    colour = {colour[0], uint8_t(colour[1] / 2), uint8_t(255 - colour[2])};
  folder_.write("face.png", to_png(picture));
  const ModelHandle model = opened(stored_model("star"));
  ingot_model_info info{};
  ASSERT_TRUE(gives(ingot_model_describe(model.get(), &info), INGOT_OK));
  std::vector<ingot_landmark> found(info.landmarks);
  const auto find = [&](const ingot_photograph& given, const ingot_box* box = nullptr,
                        size_t fewer = 0) {
    return ingot_find_landmarks(model.get(), &given, box, found.data(), found.size() - fewer,
                                nullptr);
  };

  const ingot_box box{2, 3, float(picture.width - 4), float(picture.height - 2)};
  for (const ingot_box* given : {&box, static_cast<const ingot_box*>(nullptr)}) {
    succeeds(fmt::format("predict {} face.png --out points --overwrite {}",
                         stored_model("star").string(),
                         given ? fmt::format("--box 2,3,{},{}", box.right, box.bottom) : ""));
    const Json face = Json::parse(file("points/face.json"))["faces"][0];
    ASSERT_EQ(face["points"].size(), found.size());
    for (const auto& [format, order] : std::map<int, std::string>{
             {INGOT_RGB, "012"}, {INGOT_BGR, "210"}, {INGOT_RGBA, "0121"}, {INGOT_BGRA, "2101"}}) {
      std::vector<uint8_t> bytes;
      for (size_t i = 0; i < picture.pixels.size(); ++i) {
        if (i > 0 && i % picture.width == 0) bytes.insert(bytes.end(), 5, 77);
        for (const char channel : order) bytes.push_back(picture.pixels[i][channel - '0']);
      }
      ASSERT_TRUE(gives(find({bytes.data(), bytes.size(), order.size() * picture.width + 5,
                              INGOT_HOST, format, picture.width, picture.height},
                             given),
                        INGOT_OK));
      for (size_t i = 0; i < found.size(); ++i) {
        const auto [x, y, major, minor, degrees] = found[i];
        const Json& ellipse = face["ellipses"][i];
        EXPECT_THAT((std::vector{x, y, major, minor, degrees}),
                    testing::Pointwise(testing::FloatNear(6e-4F),
                                       std::vector<float>{face["points"][i][0],
                                                          face["points"][i][1], ellipse["major"],
                                                          ellipse["minor"], ellipse["degrees"]}));
      }
    }
  }

  const std::vector<uint8_t> grey(200);
  const ingot_box reversed{9, 9, 1, 1};
  const ingot_box distant{100, 100, 120, 120};
  const ingot_photograph good{grey.data(), 200, 0, INGOT_HOST, INGOT_GREY, 20, 10};
  EXPECT_TRUE(gives(find(good, nullptr, 1), INGOT_BUFFER_TOO_SMALL, "capacity"));
  EXPECT_TRUE(gives(find(good, &reversed), INGOT_BAD_INPUT, "has no size"));
  EXPECT_TRUE(gives(find(good, &distant), INGOT_BAD_INPUT, "lies outside"));
  EXPECT_TRUE(gives(find({grey.data(), 199, 0, INGOT_HOST, INGOT_GREY, 20, 10}),
                    INGOT_BUFFER_TOO_SMALL, "200"));
  EXPECT_TRUE(gives(find({grey.data(), 200, 19, INGOT_HOST, INGOT_GREY, 20, 10}),
                    INGOT_INVALID_ARGUMENT, "row_bytes"));
  EXPECT_TRUE(gives(find({grey.data(), 200, size_t(-20), INGOT_HOST, INGOT_GREY, 20, 10}),
                    INGOT_INVALID_ARGUMENT, "row_bytes"));
  EXPECT_TRUE(
      gives(find({grey.data(), 200, 0, INGOT_HOST, 0, 20, 10}), INGOT_INVALID_ARGUMENT, "format"));
  EXPECT_TRUE(gives(find({grey.data(), 200, 0, INGOT_HOST, INGOT_GREY, -20, -10}), INGOT_BAD_INPUT,
                    "size"));
  EXPECT_TRUE(gives(find(good), INGOT_BAD_INPUT, "has 0 faces"));
  const ingot_box within{2, 1, 12, 9};
  EXPECT_TRUE(gives(find(good, &within), INGOT_OK));
}

TEST_F(Library, FindsNoFaceWhereThereIsNoneAndGivesEachAConfidence) {
  const ModelHandle model = opened(stored_model("star"));
  const std::vector<uint8_t> grey(size_t{200} * 100, 90);
  const ingot_photograph photo{grey.data(), grey.size(), 0, INGOT_HOST, INGOT_GREY, 200, 100};
  ingot_face face{};
  std::array<ingot_landmark, 5> points{};
  size_t count = 9;
  const auto find = [&](const ingot_box* box, size_t capacity) {
    return ingot_find_faces(model.get(), &photo, box, &face, points.data(), capacity, &count,
                            nullptr);
  };
  EXPECT_TRUE(gives(find(nullptr, 1), INGOT_OK));
  EXPECT_EQ(count, 0);
  EXPECT_TRUE(gives(ingot_find_landmarks(model.get(), &photo, nullptr, points.data(), 5, nullptr),
                    INGOT_BAD_INPUT, "has 0 faces"));

  const ingot_box box{70, 20, 130, 80};
  EXPECT_TRUE(gives(find(&box, 0), INGOT_BUFFER_TOO_SMALL));
  EXPECT_EQ(count, 1);
  face.confidence = 1;
  EXPECT_TRUE(gives(find(&box, 1), INGOT_OK));
  EXPECT_LT(face.confidence, 0.1);
  EXPECT_EQ(face.box.left, std::ranges::min(points, {}, &ingot_landmark::x).x);
  EXPECT_EQ(face.box.bottom, std::ranges::max(points, {}, &ingot_landmark::y).y);
}

TEST_F(Library, RefusesABlankScan) {
  for (const char* name : {"run", "rnet", "phtrans"}) {
    const ModelHandle model = opened(stored_model(name));
    std::ranges::fill(scan_.voxels, 3.F);
    LabelValues values(scan_.voxels.size());
    const ingot_labels labels = labels_over(values);
    EXPECT_TRUE(gives(ingot_segment(model.get(), &volume_, &labels, nullptr), INGOT_BAD_INPUT,
                      "is constant"));
  }
}

TEST_F(Library, DescribesEachModel) {
  const auto summary = [](const char* name) {
    const ModelHandle model = opened(stored_model(name), {"cpu", "run.threads: 1", "", nullptr});
    ingot_model_info info{};
    EXPECT_TRUE(gives(ingot_model_describe(model.get(), &info), INGOT_OK));
    EXPECT_THAT(info.device, testing::MatchesRegex(R"(cpu \(1 thread, .+\), in float32)"));
    Json description = Json::parse(info.description);
    EXPECT_EQ(description.erase("reading"), 1);
    EXPECT_EQ(description, read_model(stored_model(name) / "model.safetensors").description);
    EXPECT_THAT(info.description, testing::Not(testing::HasSubstr("held_out")));
    return fmt::format("{} {} {} {} {}", info.family, info.task, info.channels, info.highest_label,
                       info.landmarks);
  };
  EXPECT_EQ(summary("run"), "unet 1 1 2 0");
  EXPECT_EQ(summary("rnet"), "rnet 2 1 1 0");
  EXPECT_EQ(summary("phtrans"), "phtrans-fine 1 1 2 0");
  EXPECT_EQ(summary("star"), "star 3 0 0 5");
}

TEST_F(Library, EachBadCallGivesItsErrorWritesNothingAndLeavesTheModelUsable) {
  struct Fault {
    ingot_status status;
    const char* words;
    void (*spoil)(ingot_volume&, ingot_labels&);
  };
  using V = ingot_volume&;
  using L = ingot_labels&;
  const std::vector<Fault> faults{
      {INGOT_INVALID_ARGUMENT, "volume.data is null", [](V v, L) { v.data = nullptr; }},
      {INGOT_INVALID_ARGUMENT, "labels.data is null", [](V, L l) { l.data = nullptr; }},
      {INGOT_INVALID_ARGUMENT, "volume.type", [](V v, L) { v = {}; }},
      {INGOT_INVALID_ARGUMENT, "labels.type", [](V, L l) { l.type = INGOT_FLOAT32; }},
      {INGOT_INVALID_ARGUMENT, "volume.memory", [](V v, L) { v.memory = 7; }},
      {INGOT_INVALID_ARGUMENT, "is on the CPU", [](V, L l) { l.memory = INGOT_DEVICE; }},
      {INGOT_WRONG_CHANNELS, "is 3, and the model takes 1", [](V v, L) { v.channels = 3; }},
      {INGOT_BUFFER_TOO_SMALL, "volume.bytes", [](V v, L) { --v.bytes; }},
      {INGOT_BUFFER_TOO_SMALL, "labels.bytes", [](V, L l) { --l.bytes; }},
      {INGOT_BAD_INPUT, "has the size", [](V v, L) { v.size[1] = -v.size[1]; }},
      {INGOT_BAD_INPUT, "past the limits", [](V v, L) { std::ranges::fill(v.size, INT32_MAX); }},
      {INGOT_BAD_INPUT, "impossible geometry", [](V v, L) { v.spacing[2] = 0; }},
      {INGOT_BAD_INPUT, "impossible geometry", [](V v, L) { v.origin[0] = NAN; }},
      {INGOT_BAD_INPUT, "unit vectors", [](V v, L) { std::ranges::fill(v.direction, 0); }},
      {INGOT_BAD_INPUT, "NaN or infinite", [](V v, L) {
         static const std::vector<float> undefined(v.bytes, NAN);
         v.data = undefined.data();
       }}};
  testing::internal::CaptureStderr();
  for (const char* name : {"run", "rnet", "phtrans"}) {
    const ModelHandle model = opened(lively(name));
    const LabelValues before = segmented(model, volume_);
    LabelValues values(before.size(), 999);
    const ingot_labels good = labels_over(values);
    for (const auto& [status, words, spoil] : faults) {
      ingot_volume volume = volume_;
      ingot_labels labels = good;
      spoil(volume, labels);
      EXPECT_TRUE(gives(ingot_segment(model.get(), &volume, &labels, nullptr), status, words))
          << words;
    }
    const ingot_call streamed{&values, nullptr, nullptr, nullptr, nullptr};
    ingot_landmark point{};
    for (const ingot_status status :
         {ingot_segment(nullptr, &volume_, &good, nullptr),
          ingot_segment(model.get(), nullptr, &good, nullptr),
          ingot_segment(model.get(), &volume_, nullptr, nullptr),
          ingot_segment(model.get(), &volume_, &good, &streamed),
          ingot_session_open(model.get(), &volume_, nullptr, nullptr),
          ingot_model_describe(model.get(), nullptr),
          ingot_find_landmarks(model.get(), nullptr, nullptr, &point, 1, nullptr)})
      EXPECT_EQ(status, INGOT_INVALID_ARGUMENT);
    EXPECT_THAT(values, testing::Each(999));
    EXPECT_EQ(segmented(model, volume_), before) << name;
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  ingot_model_close(nullptr);
  ingot_session_close(nullptr);
}

TEST_F(Library, LabelsThatDoNotFitAByteAreNotCutShort) {
  ModelFile wide = read_model(lively("run"));
  wide.description["labels"] = {{"background", 0}, {"a", 299}, {"b", 300}};
  write_model(folder_ / "wide.safetensors", wide);
  const ModelHandle model = opened(folder_ / "wide.safetensors");
  LabelValues values = segmented(model, volume_);
  EXPECT_THAT(values, testing::Contains(299));
  const ingot_labels narrow{values.data(), values.size(), INGOT_HOST, INGOT_UINT8};
  EXPECT_TRUE(gives(ingot_segment(model.get(), &volume_, &narrow, nullptr), INGOT_INVALID_ARGUMENT,
                    "up to 300"));
}

TEST_F(Library, ASpacingInMetresIsRefused) {
  LabelValues values(scan_.voxels.size());
  const ingot_labels labels = labels_over(values);
  for (double& spacing : volume_.spacing) spacing /= 1000;
  for (const char* name : {"run", "rnet"}) {
    EXPECT_TRUE(gives(ingot_segment(opened(stored_model(name)).get(), &volume_, &labels, nullptr),
                      INGOT_BAD_INPUT, "Check the unit"));
  }
}

TEST_F(Library, TwoChannelsMayShareAName) {
  ModelFile twice = read_model(lively("rnet"));
  twice.description["channel_names"] = {"CT", "CT"};
  twice.description["channel"] = 1;
  write_model(folder_ / "twice.safetensors", twice);
  std::vector<float> both(scan_.voxels.size());
  both.insert(both.end(), scan_.voxels.begin(), scan_.voxels.end());
  ingot_volume volume = volume_;
  volume.data = both.data(), volume.bytes *= 2, volume.channels = 2;
  EXPECT_EQ(segmented(opened(folder_ / "twice.safetensors"), volume),
            segmented(opened(lively("rnet")), volume_));
}

TEST_F(Library, ADamagedDescriptionIsNotFilledInByGuesses) {
  const std::vector<std::pair<const char*, const char*>> damage{
      {"run", R"({"normalisation": [{"scheme": "log", "masked": false}]})"},
      {"run", R"({"normalisation": [{"scheme": "ct", "masked": false}]})"},
      {"run", R"({"normalisation": [{"scheme": "ct", "masked": false, "lowest": 2, "highest": 1,
                                     "mean": 0, "deviation": 1}]})"},
      {"star", R"({"network": {"size": null}})"}};
  for (const auto& [name, patch] : damage) {
    ModelFile model = read_model(stored_model(name) / "model.safetensors");
    model.description.merge_patch(Json::parse(patch));
    const fs::path path = folder_ / "damaged.safetensors";
    write_model(path, model);
    ingot_model* none = nullptr;
    EXPECT_TRUE(gives(ingot_model_open(path.c_str(), &kOnCpu, nullptr, &none), INGOT_BAD_MODEL,
                      "its description"))
        << patch;
  }
}

TEST_F(Library, RefusesWhatItCannotOpen) {
  const auto open = [&](const fs::path& path, const ingot_options& options = kOnCpu) {
    auto* model = reinterpret_cast<ingot_model*>(this);
    const ingot_status status = ingot_model_open(path.c_str(), &options, nullptr, &model);
    EXPECT_EQ(model, nullptr);
    return status;
  };
  const fs::path good = stored_model("run/model.safetensors");
  const auto changed = [&](const std::function<void(TensorFile&)>& change) {
    TensorFile contents = read_safetensors(good);
    change(contents);
    write_safetensors(folder_ / "changed.safetensors", contents);
    return folder_ / "changed.safetensors";
  };
  std::string bytes = contents_of(good);
  bytes.back() ^= 1;
  for (const fs::path& path :
       {folder_ / "missing", folder_ / "data", folder_ / std::string(5000, 'n'), fs::path(),
        folder_.write("empty", ""), folder_.write("flipped", bytes),
        folder_.write("short", bytes.substr(0, 3000)), folder_.write("torch.pth", "PK")})
    EXPECT_TRUE(gives(open(path), INGOT_BAD_MODEL)) << path.filename();
  EXPECT_TRUE(gives(open(changed([](TensorFile& f) { f.tensors.erase(f.tensors.begin()); })),
                    INGOT_BAD_MODEL, "is missing"));
  for (const char* key : {"description", "settings"})
    EXPECT_TRUE(
        gives(open(changed([&](TensorFile& f) { f.metadata[key] = "{}"; })), INGOT_BAD_MODEL))
        << key;
  EXPECT_TRUE(gives(open(changed([](TensorFile& f) { f.metadata["ingot_format_version"] = "99"; })),
                    INGOT_NEWER_MODEL, "Use a newer Ingot"));

  for (const char* settings :
       {"prediction.miror: false", "prediction.mirror=false", "{", "steps: 7",
        "prediction.window_step: 3", "prediction.save_probabilities: true", "run.precision: bf16"})
    EXPECT_TRUE(gives(open(good, {"cpu", settings, "", nullptr}), INGOT_INVALID_ARGUMENT))
        << settings;
  EXPECT_TRUE(
      gives(open(good, {"tpu", nullptr, "", nullptr}), INGOT_INVALID_ARGUMENT, "not a device"));
  EXPECT_TRUE(
      gives(open(good, {"0", nullptr, "", "/no/such/plugin.so"}), INGOT_NO_DEVICE, "did not load"));
  ingot_model* model = nullptr;
  EXPECT_TRUE(
      gives(ingot_model_open(nullptr, nullptr, nullptr, &model), INGOT_INVALID_ARGUMENT, "path"));
  EXPECT_TRUE(gives(ingot_model_open(good.c_str(), nullptr, nullptr, nullptr),
                    INGOT_INVALID_ARGUMENT, "model"));
}

ingot_status with_spare_memory(size_t spare, const std::function<ingot_status()>& call) {
  rlimit usual{};
  size_t pages = 0;
  getrlimit(RLIMIT_AS, &usual);
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit tight{pages * getpagesize() + spare, usual.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  const ingot_status status = call();
  setrlimit(RLIMIT_AS, &usual);
  return status;
}

TEST_F(Library, ThreadsThatCannotStartAreALackOfMemory) {
  const ingot_options many{"cpu", "run.threads: 512", "", nullptr};
  ingot_model* none = nullptr;
  const auto open = [&] {
    return ingot_model_open(stored_model("run").c_str(), &many, nullptr, &none);
  };
  EXPECT_TRUE(gives(with_spare_memory(size_t{40} << 20, open), INGOT_OUT_OF_MEMORY, "512 threads"));
}

TEST_F(Library, ALackOfHostMemoryLeavesTheModelUsable) {
  const std::vector<uint8_t> voxels = [] {
    std::vector<uint8_t> made(size_t{1} << 24);
    std::iota(made.begin(), made.end(), 0);
    return made;
  }();
  LabelValues values(voxels.size());
  const ingot_labels labels = labels_over(values);
  const ingot_volume large{voxels.data(),
                           voxels.size(),
                           INGOT_HOST,
                           INGOT_UINT8,
                           1,
                           0,
                           {256, 256, 256},
                           {1, 1, 1},
                           {},
                           {1, 0, 0, 0, 1, 0, 0, 0, 1}};
  for (const char* name : {"run", "rnet", "phtrans"}) {
    const ModelHandle model = opened(lively(name));
    const LabelValues before = segmented(model, volume_);
    // Too little for its voxels as floats, and then enough for those alone.
    for (const size_t spare : {size_t{20} << 20, size_t{70} << 20}) {
      const ingot_status status = with_spare_memory(
          spare, [&] { return ingot_segment(model.get(), &large, &labels, nullptr); });
      // PHTrans needs so little more that it may find it in the heap.
      if (name != std::string_view("phtrans") || status != INGOT_OK || spare < size_t{64} << 20) {
        EXPECT_TRUE(gives(status, INGOT_OUT_OF_MEMORY)) << name << ' ' << spare;
      }
    }
    EXPECT_EQ(segmented(model, volume_), before) << name;
  }
}

struct Onlooker {
  std::vector<double> progress = {};
  std::string messages = {};
  size_t patience = SIZE_MAX;
  std::function<void()> meanwhile = [] {};

  ingot_call call() {
    return {nullptr,
            [](void* self, double done) {
              static_cast<Onlooker*>(self)->progress.push_back(done);
              if (done > 0 && done < 1) static_cast<Onlooker*>(self)->meanwhile();
            },
            [](void* self) {
              return int(static_cast<Onlooker*>(self)->progress.size() >
                         static_cast<Onlooker*>(self)->patience);
            },
            [](void* self, const char* text) { static_cast<Onlooker*>(self)->messages += text; },
            this};
  }
};

TEST_F(Library, TellsOfItsProgressAndCanBeCancelled) {
  const ModelHandle model = opened(lively("run"));
  const LabelValues wanted = segmented(model, volume_);
  LabelValues values(wanted.size(), 999);
  const ingot_labels labels = labels_over(values);
  Onlooker onlooker;
  const ingot_call call = onlooker.call();
  onlooker.meanwhile = [&] {
    EXPECT_TRUE(gives(ingot_segment(model.get(), &volume_, &labels, nullptr),
                      INGOT_INVALID_ARGUMENT, "a callback"));
  };
  volume_.direction[2] += 1e-3;  // a shear that is too slight to matter
  EXPECT_EQ(segmented(model, volume_, &call), wanted);
  EXPECT_THAT(onlooker.messages, mentions({"warning: the volume: its axes are"}));
  const std::vector<double> whole = onlooker.progress;
  EXPECT_GT(whole.size(), 8);
  EXPECT_EQ(std::ranges::adjacent_find(whole, std::greater_equal<>()), whole.end());
  EXPECT_EQ(std::pair(whole.front(), whole.back()), std::pair(0.0, 1.0));

  for (const size_t patience : {size_t{0}, size_t{3}, whole.size() - 2}) {
    onlooker = {.patience = patience};
    EXPECT_TRUE(gives(ingot_segment(model.get(), &volume_, &labels, &call), INGOT_CANCELLED));
    EXPECT_EQ(onlooker.progress.size(), patience + 1);
  }
  EXPECT_THAT(values, testing::Each(999));
  EXPECT_EQ(segmented(model, volume_), wanted);
}

}  // namespace
}  // namespace ingot::test

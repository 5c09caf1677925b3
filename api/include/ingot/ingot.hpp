// A C++17 wrapper of ingot.h, with RAII handles and exceptions instead of statuses.
#ifndef INGOT_INGOT_HPP
#define INGOT_INGOT_HPP

#include <ingot/ingot.h>

#include <array>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ingot {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(ingot_status status, const char* message) : std::runtime_error(message), status_(status) {}
  ingot_status status() const noexcept { return status_; }

 private:
  ingot_status status_;
};

// The C++ form of ingot_call. If a callback throws, the call ends as soon as it can and rethrows.
struct Call {
  std::function<void(double done)> progress = {};
  std::function<bool()> cancelled = {};
  std::function<void(std::string_view text)> message = {};
  void* stream = nullptr;
};

template <class T>
constexpr int32_t type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "a voxel is a number of up to 64 bits");
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? INGOT_FLOAT32 : INGOT_FLOAT64;
  if constexpr (sizeof(T) == 1) return std::is_signed_v<T> ? INGOT_INT8 : INGOT_UINT8;
  if constexpr (sizeof(T) == 2) return std::is_signed_v<T> ? INGOT_INT16 : INGOT_UINT16;
  if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? INGOT_INT32 : INGOT_UINT32;
  return std::is_signed_v<T> ? INGOT_INT64 : INGOT_UINT64;
}

// Describes a one-channel volume in host memory, with a zero origin and an identity direction.
// Change the fields that differ.
template <class T>
ingot_volume volume_of(const T* voxels, size_t count, const std::array<int32_t, 3>& size,
                       const std::array<double, 3>& spacing) {
  return {voxels,
          count * sizeof(T),
          INGOT_HOST,
          type_of<T>(),
          1,
          0,
          {size[0], size[1], size[2]},
          {spacing[0], spacing[1], spacing[2]},
          {0, 0, 0},
          {1, 0, 0, 0, 1, 0, 0, 0, 1}};
}

template <class T>
ingot_labels labels_in(T* labels, size_t count) {
  return {labels, count * sizeof(T), INGOT_HOST, type_of<T>()};
}

namespace detail {

inline void check(ingot_status status) {
  if (status != INGOT_OK) throw Error(status, ingot_last_error());
}

// Calls a C function, and carries any exception from a callback across it.
class Relay {
 public:
  explicit Relay(const Call& call) : call_(call) {}

  template <class Function>
  void run(const Function& function) {
    const bool watched = call_.progress || call_.cancelled;
    const ingot_call plain{call_.stream, call_.progress ? progress : nullptr,
                           watched ? cancelled : nullptr, call_.message ? message : nullptr, this};
    const ingot_status status = function(&plain);
    if (thrown_) std::rethrow_exception(thrown_);
    check(status);
  }

 private:
  template <class Action>
  static bool guarded(void* user, const Action& action) noexcept {
    Relay& self = *static_cast<Relay*>(user);
    try {
      return self.thrown_ || action(self.call_);
    } catch (...) {
      self.thrown_ = std::current_exception();
      return true;
    }
  }
  static void progress(void* user, double done) {
    guarded(user, [&](const Call& call) { return call.progress(done), false; });
  }
  static int cancelled(void* user) {
    return guarded(user, [](const Call& call) { return call.cancelled && call.cancelled(); });
  }
  static void message(void* user, const char* text) {
    guarded(user, [&](const Call& call) { return call.message(text), false; });
  }

  const Call& call_;
  std::exception_ptr thrown_;
};

// Returns 0 if the buffer is too small for the volume's size, which the library then rejects.
inline size_t voxel_count(const ingot_volume& volume) {
  const double count = double(volume.size[0]) * volume.size[1] * volume.size[2];
  return count > 0 && count <= double(volume.bytes) ? size_t(count) : 0;
}

inline void check_one_each(size_t given, size_t photographs) {
  if (given != photographs)
    throw Error(INGOT_INVALID_ARGUMENT, "give one box or camera for each photograph");
}

// Calls `attempt(capacity, counts, call)`, and again with more room if the results did not fit.
// Returns the number of results for each of `lists` inputs.
template <class Attempt>
std::vector<size_t> with_enough_room(size_t lists, size_t capacity, const Call& call,
                                     const Attempt& attempt) {
  std::vector<size_t> counts(lists);
  Relay(call).run([&](const ingot_call* plain) {
    const ingot_status status = attempt(capacity, counts.data(), plain);
    const size_t needed = std::accumulate(counts.begin(), counts.end(), size_t{0});
    return needed > capacity ? attempt(needed, counts.data(), plain) : status;
  });
  return counts;
}

template <class Handle, void (*Close)(Handle*)>
struct Closer {
  void operator()(Handle* handle) const { Close(handle); }
};

template <class Handle, void (*Close)(Handle*)>
class Owner {
 public:
  Handle* handle() const { return handle_.get(); }

 protected:
  template <class Open>
  Owner(const Call& call, const Open& open) {
    Relay(call).run([&](const ingot_call* plain) {
      Handle* opened = nullptr;
      const ingot_status status = open(plain, &opened);
      handle_.reset(opened);
      return status;
    });
  }

 private:
  std::unique_ptr<Handle, Closer<Handle, Close>> handle_;
};

}  // namespace detail

struct Face {
  ingot_box box;
  float confidence;
  std::vector<ingot_landmark> landmarks;
};

class Model : public detail::Owner<ingot_model, ingot_model_close> {
 public:
  explicit Model(const std::filesystem::path& path, const ingot_options& options = {},
                 const Call& call = {})
      : Owner(call, [&](const ingot_call* plain, ingot_model** opened) {
          return ingot_model_open(path.c_str(), &options, plain, opened);
        }) {}

  ingot_model_info info() const {
    ingot_model_info result{};
    detail::check(ingot_model_describe(handle(), &result));
    return result;
  }

  void segment_into(const ingot_volume& volume, const ingot_labels& labels,
                    const Call& call = {}) const {
    detail::Relay(call).run(
        [&](const ingot_call* plain) { return ingot_segment(handle(), &volume, &labels, plain); });
  }
  std::vector<uint16_t> segment(const ingot_volume& volume, const Call& call = {}) const {
    std::vector<uint16_t> labels(detail::voxel_count(volume));
    segment_into(volume, labels_in(labels.data(), labels.size()), call);
    return labels;
  }

  std::vector<ingot_landmark> find_landmarks(const ingot_photograph& photograph,
                                             const ingot_box* box = nullptr,
                                             const Call& call = {}) const {
    std::vector<ingot_landmark> found(static_cast<size_t>(info().landmarks));
    detail::Relay(call).run([&](const ingot_call* plain) {
      return ingot_find_landmarks(handle(), &photograph, box, found.data(), found.size(), plain);
    });
    return found;
  }

  // Returns the landmarks of one face after another. `boxes` is empty, or has one for each.
  std::vector<ingot_landmark> find_landmarks_batch(const std::vector<ingot_photograph>& photographs,
                                                   const std::vector<ingot_box>& boxes = {},
                                                   const Call& call = {}) const {
    if (!boxes.empty()) detail::check_one_each(boxes.size(), photographs.size());
    std::vector<ingot_landmark> found(photographs.size() * static_cast<size_t>(info().landmarks));
    detail::Relay(call).run([&](const ingot_call* plain) {
      return ingot_find_landmarks_batch(handle(), photographs.data(),
                                        boxes.empty() ? nullptr : boxes.data(), photographs.size(),
                                        found.data(), found.size(), plain);
    });
    return found;
  }

  std::vector<Face> find_faces(const ingot_photograph& photograph, const ingot_box* box = nullptr,
                               const Call& call = {}) const {
    return collect_faces(1, box ? 1 : 256, call,
                         [&](auto... results) {
                           return ingot_find_faces(handle(), &photograph, box, results...);
                         })
        .front();
  }
  std::vector<std::vector<Face>> find_faces_batch(const std::vector<ingot_photograph>& photographs,
                                                  const Call& call = {}) const {
    const size_t count = photographs.size();
    return collect_faces(count, 256 + 8 * count, call, [&](auto... results) {
      return ingot_find_faces_batch(handle(), photographs.data(), nullptr, count, results...);
    });
  }

  std::vector<ingot_object> detect_objects(const ingot_photograph& frame,
                                           const ingot_camera& camera,
                                           const Call& call = {}) const {
    std::vector<ingot_object> found(INGOT_OBJECT_LIMIT);
    size_t count = 0;
    detail::Relay(call).run([&](const ingot_call* plain) {
      return ingot_detect_objects(handle(), &frame, &camera, found.data(), found.size(), &count,
                                  plain);
    });
    found.resize(count);
    return found;
  }
  std::vector<std::vector<ingot_object>> detect_objects_batch(
      const std::vector<ingot_photograph>& frames, const std::vector<ingot_camera>& cameras,
      const Call& call = {}) const {
    detail::check_one_each(cameras.size(), frames.size());
    std::vector<ingot_object> all;
    const auto counts = detail::with_enough_room(
        frames.size(), INGOT_OBJECT_LIMIT + INGOT_MOST_OBJECTS * frames.size(), call,
        [&](size_t capacity, size_t* each, const ingot_call* plain) {
          all.resize(capacity);
          return ingot_detect_objects_batch(handle(), frames.data(), cameras.data(), frames.size(),
                                            all.data(), capacity, each, plain);
        });
    std::vector<std::vector<ingot_object>> found;
    found.reserve(counts.size());
    const ingot_object* next = all.data();
    for (const size_t count : counts) {
      found.emplace_back(next, next + count);
      next += count;
    }
    return found;
  }

  int32_t canvas_side() const {
    int32_t side = 0;
    detail::check(ingot_canvas_side(handle(), &side));
    return side;
  }
  std::vector<uint8_t> colour(const ingot_photograph& line_drawing,
                              const ingot_photograph& reference, const Call& call = {}) const {
    const auto side = static_cast<size_t>(canvas_side());
    std::vector<uint8_t> pixels(3 * side * side);
    const ingot_canvas canvas{pixels.data(), pixels.size(), INGOT_HOST};
    detail::Relay(call).run([&](const ingot_call* plain) {
      return ingot_colour(handle(), &line_drawing, &reference, &canvas, plain);
    });
    return pixels;
  }

 private:
  template <class Find>
  std::vector<std::vector<Face>> collect_faces(size_t photographs, size_t room, const Call& call,
                                               const Find& find) const {
    const auto each = static_cast<size_t>(info().landmarks);
    std::vector<ingot_face> faces;
    std::vector<ingot_landmark> landmarks;
    const auto counts = detail::with_enough_room(
        photographs, room, call, [&](size_t capacity, size_t* found, const ingot_call* plain) {
          faces.resize(capacity);
          landmarks.resize(capacity * each);
          return find(faces.data(), landmarks.data(), capacity, found, plain);
        });
    std::vector<std::vector<Face>> found(photographs);
    for (size_t i = 0, next = 0; i < photographs; ++i) {
      for (; found[i].size() < counts[i]; ++next) {
        const ingot_landmark* first = &landmarks[next * each];
        found[i].push_back({faces[next].box, faces[next].confidence, {first, first + each}});
      }
    }
    return found;
  }
};

// An interactive refinement of one volume. It may outlive its Model.
class Session : public detail::Owner<ingot_session, ingot_session_close> {
 public:
  Session(const Model& model, const ingot_volume& volume, const Call& call = {})
      : Owner(call,
              [&](const ingot_call* plain, ingot_session** opened) {
                return ingot_session_open(model.handle(), &volume, plain, opened);
              }),
        voxels_(detail::voxel_count(volume)) {}

  void refine_into(const std::vector<ingot_click>& clicks, const ingot_labels& labels,
                   const Call& call = {}) const {
    detail::Relay(call).run([&](const ingot_call* plain) {
      return ingot_session_refine(handle(), clicks.data(), clicks.size(), &labels, plain);
    });
  }
  std::vector<uint16_t> refine(const std::vector<ingot_click>& clicks,
                               const Call& call = {}) const {
    std::vector<uint16_t> labels(voxels_);
    refine_into(clicks, labels_in(labels.data(), labels.size()), call);
    return labels;
  }

 private:
  size_t voxels_;
};

}  // namespace v1
}  // namespace ingot

#endif

#include "api/open_model.h"

#include "models/config.h"
#include "models/run_files.h"

namespace ingot::api {

OpenModel::CallLock::CallLock(std::shared_ptr<OpenModel> model, const Caller& caller)
    : model_(std::move(model)), lock_(model_->mutex_), guard_(model_->context_) {
  if (model_->in_call_)
    fail(INGOT_INVALID_ARGUMENT, "a callback may not use the model that calls it");
  model_->context_.wait_for_stream(caller);
  model_->in_call_ = true;
}

OpenModel::OpenModel(const fs::path& path, const ingot_options& options) : context_(options) {
  if (path.empty()) fail(INGOT_BAD_MODEL, "path is empty. Give a model file or a run folder");
  const ModelFile model = caused_by(InputError::Cause::model, [&] { return open_model(path); });
  const Settings settings = inference_settings(model, [&](Settings trained) {
    const std::string source = "options.settings";
    if (options.settings) trained.override_with(parse_yaml(options.settings, source), source);
    return trained;
  });
  family_ = settings["family"].text();

  // The runtime is a local at first, so that a failure frees it while the guard is still active.
  const DeviceContext::DeviceGuard guard(context_);
  auto runtime = std::make_unique<Runtime>(context_.open(settings));
  device_ = describe_device(*runtime);
  session_ = open_session(model, settings, *runtime);
  runtime_ = std::move(runtime);
  Json description = model.description;
  description["reading"] = session_->read_settings();
  description_ = to_json_text(description);
}

OpenModel::~OpenModel() {
  release([this] {
    session_.reset();
    runtime_.reset();
  });
}

ingot_model_info OpenModel::info() const {
  ingot_model_info info{0, 0, 0, 0, family_.c_str(), device_.c_str(), description_.c_str()};
  if (const auto* scans = dynamic_cast<const SegmentationSession*>(session_.get())) {
    info.task = dynamic_cast<const ClickSession*>(scans) ? INGOT_TASK_REFINE : INGOT_TASK_SEGMENT;
    info.channels = scans->channel_counts().front();
    info.highest_label = scans->highest_label();
  } else if (dynamic_cast<const DetectionSession*>(session_.get())) {
    info.task = INGOT_TASK_OBJECTS;
  } else if (dynamic_cast<const ColouringSession*>(session_.get())) {
    info.task = INGOT_TASK_COLOUR;
  } else {
    info.task = INGOT_TASK_LANDMARKS;
    info.landmarks = dynamic_cast<const LandmarkSession&>(*session_).landmark_count();
  }
  return info;
}

void OpenModel::release(const std::function<void()>& free) noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    const DeviceContext::DeviceGuard guard(context_);
    free();
  } catch (const std::exception&) {
    free();  // the GPU is lost or CUDA is unloading, but host memory must still be freed
  }
}

}  // namespace ingot::api

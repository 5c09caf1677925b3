// Apart from the registry of families, so that the library links no training.
#include "models/deployment.h"

#include "models/deepigeos/deployment.h"
#include "models/diffusion/painter.h"
#include "models/monouni/detector.h"
#include "models/phtrans/deployment.h"
#include "models/star/deployment.h"
#include "models/trained.h"
#include "models/unet/deployment.h"

namespace ingot {

std::unique_ptr<InferenceSession> deploy(const ModelFile& model, const Settings& settings,
                                         Runtime& runtime) {
  const std::string family = settings.text("family");
  if (family == "unet") return unet::deploy(model, settings, runtime);
  refuse_ensemble(model);
  if (family == "pnet" || family == "rnet") return deepigeos::deploy(model, settings, runtime);
  if (family.starts_with("phtrans-")) return phtrans::deploy(model, settings, runtime);
  if (family == "star") return star::deploy(model, settings, runtime);
  if (family == "monouni") return std::make_unique<monouni::Detector>(model, settings, runtime);
  if (family == diffusion::kRecipe) {
    return std::make_unique<diffusion::Colourist>(
        model, settings, diffusion::Colourist::params_of(settings), 1, runtime);
  }
  refuse(InputError::Cause::model, "{}: this Ingot has no model family \"{}\". Use a newer one",
         model.source.string(), family);
}

}  // namespace ingot

#include "models/segmentation/dataset.h"

#include <set>

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "io/volume/volume.h"

namespace ingot::segmentation {
namespace {

constexpr std::array kUnreadPictures{".jpg", ".jpeg", ".bmp"};

bool has_channel_number(std::string_view stem) {
  const size_t cut = stem.size() - 5;
  return stem.size() > 5 && stem.substr(cut, 2) == "_0" && parse_integer(stem.substr(cut + 1));
}

std::vector<fs::path> required_volumes_in(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    refuse("{}: is not a folder. A data set has imagesTr/ and labelsTr/ beside dataset.json",
           folder.string());
  }
  std::vector<fs::path> volumes = volumes_in(folder);
  for (const fs::path& file : volumes.empty() ? visible_entries(folder) : std::vector<fs::path>()) {
    if (std::ranges::count(kUnreadPictures, lowercase(file.extension())) == 0) continue;
    refuse(
        "{}: holds pictures such as {}, in a format that is not read here. Save them as PNG or "
        "TIFF",
        folder.string(), file.filename().string());
  }
  return volumes;
}

std::vector<std::string> parse_channel_names(const Json& description) {
  const Json* given = find_member(description, "channel_names");
  if (!given) given = find_member(description, "modality");
  std::map<int64_t, std::string> by_number;
  if (given && given->is_structured()) {
    for (const auto& [key, name] : given->items()) {
      if (name.is_string()) by_number[parse_integer(key).value_or(-1)] = name.get<std::string>();
    }
  }
  if (by_number.empty() || by_number.size() != given->size() || by_number.begin()->first != 0 ||
      by_number.rbegin()->first != std::ssize(by_number) - 1) {
    refuse(R"("channel_names" must name each channel from 0 up, as in {{"0": "CT"}})");
  }
  std::vector<std::string> names;
  names.reserve(by_number.size());
  for (const auto& [number, name] : by_number) names.push_back(name);
  return names;
}

fs::path listed_path(const fs::path& folder, const Json* entry) {
  if (!entry || !entry->is_string())
    refuse("each listed case needs the paths of its image and its label");
  auto text = entry->get<std::string>();
  std::ranges::replace(text, '\\', '/');
  return (folder / text).lexically_normal();
}

// Returns the words with which all the files' names start.
std::string common_name(const std::vector<fs::path>& images) {
  std::string name = volume_stem(images[0]) + '_';
  for (const fs::path& image : images) {
    const std::string stem = volume_stem(image) + '_';
    name.erase(std::ranges::mismatch(name, stem).in1, name.end());
  }
  const size_t cut = name.find_last_of("_-. ");
  return name.substr(0, cut == std::string::npos ? 0 : cut);
}

std::map<std::string, std::vector<CaseFiles*>> by_case_name(std::vector<CaseFiles>& cases) {
  std::map<std::string, std::vector<CaseFiles*>> all;
  for (CaseFiles& files : cases) all[files.name].push_back(&files);
  return all;
}

// Cases whose images' names do not tell them apart are named by their labels, or by their folders.
void name_apart(std::vector<CaseFiles>& cases) {
  for (const auto& [name, alike] : by_case_name(cases)) {
    for (CaseFiles* files : alike) {
      if (files->images.size() > 1 && (name.empty() || alike.size() > 1))
        files->name = volume_stem(files->label);
    }
  }
  for (const auto& [name, alike] : by_case_name(cases)) {
    const fs::path first = alike[0]->images[0].parent_path();
    ptrdiff_t shared = PTRDIFF_MAX;  // how many folders all their paths start with
    for (const CaseFiles* files : alike) {
      const fs::path own = files->images[0].parent_path();
      shared = std::min(
          shared,
          std::distance(first.begin(),
                        std::mismatch(first.begin(), first.end(), own.begin(), own.end()).first));
    }
    for (CaseFiles* files : alike) {
      std::string prefix;
      for (ptrdiff_t depth = 0; const fs::path& part : files->images[0].parent_path()) {
        if (depth++ >= shared) prefix += part.string() + '_';
      }
      files->name.insert(0, prefix);
    }
  }
}

// The Decathlon's "training": [{"image": path, "label": path}]. MONAI's "image" may be a list.
void add_training_list(Dataset& dataset, const Json& list) {
  for (const Json& entry : list) {
    const Json* given = find_member(entry, "image");
    const bool is_list = given && given->is_array() && !given->empty();
    const fs::path image = listed_path(dataset.folder, is_list ? &given->front() : given);
    if (image.filename().string().starts_with('.')) continue;
    CaseFiles files{
        volume_stem(image), {image}, listed_path(dataset.folder, find_member(entry, "label"))};
    for (size_t c = 1; is_list && c < given->size(); ++c)
      files.images.push_back(listed_path(dataset.folder, &(*given)[c]));
    if (files.images.size() > 1) files.name = common_name(files.images);
    // nnU-Net's first version lists a case without its channel numbers.
    const auto name = split_volume_name(image);
    if (name && !is_list && !fs::exists(image) &&
        fs::exists(image.parent_path() / (name->stem + "_0000" + name->ending))) {
      files.images.clear();
      for (size_t c = 0; c < dataset.channel_names.size(); ++c) {
        files.images.push_back(image.parent_path() /
                               fmt::format("{}_{:04}{}", name->stem, c, name->ending));
      }
    }
    dataset.cases.push_back(std::move(files));
  }
  name_apart(dataset.cases);
}

// nnU-Net's "dataset": {case: {"images": [paths], "label": path}}.
void add_named_cases(Dataset& dataset, const Json& cases) {
  for (const auto& [name, entry] : cases.items()) {
    CaseFiles files{name, {}, listed_path(dataset.folder, find_member(entry, "label"))};
    const Json* images = find_member(entry, "images");
    if (!images || images->empty()) refuse(R"(the case "{}" needs a list of "images")", name);
    for (const Json& image : *images) files.images.push_back(listed_path(dataset.folder, &image));
    dataset.cases.push_back(std::move(files));
  }
}

void warn_of_unlisted_images(const Dataset& dataset, const fs::path& path) {
  const fs::path folder = find_child(dataset.folder, "imagesTr");
  if (!fs::is_directory(folder)) return;
  std::set<fs::path> listed;
  for (const CaseFiles& files : dataset.cases)
    listed.insert(files.images.begin(), files.images.end());
  std::vector<std::string> unlisted;
  for (const fs::path& image : volumes_in(folder)) {
    if (!listed.contains(image.lexically_normal())) unlisted.push_back(image.filename());
  }
  if (!unlisted.empty())
    warn(fmt::format("{}: does not list, and so leaves out, {}", path.string(),
                     short_list(unlisted)));
}

void warn_of_doubtful_labels(const LabelScheme& scheme, const fs::path& path) {
  const std::string zero = lowercase(scheme.output_names[0]);
  const auto names_it = [&](const char* word) { return zero.find(word) != std::string::npos; };
  if (!scheme.targets.regions &&
      std::ranges::none_of(std::array{"back", "bg", "clear", "none"}, names_it)) {
    warn(fmt::format("{}: \"{}\" has the value 0, so it is the background and gets no score",
                     path.string(), scheme.output_names[0]));
  }
  const auto& regions = scheme.targets.labels_of_output;
  for (size_t later = 0; later < regions.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (!std::ranges::includes(regions[later], regions[earlier])) continue;
      warn(fmt::format(
          "{}: the region \"{}\" will be painted over \"{}\". List the larger one first",
          path.string(), scheme.output_names[later], scheme.output_names[earlier]));
    }
  }
}

void check_case_list(Dataset& dataset, const Json& description, const fs::path& path) {
  for (CaseFiles& files : dataset.cases) files.name = as_utf8(files.name);
  std::ranges::stable_sort(dataset.cases, {}, &CaseFiles::name);
  for (size_t i = 1; i < dataset.cases.size(); ++i) {
    if (dataset.cases[i].name != dataset.cases[i - 1].name) continue;
    dataset.problems.push_back(fmt::format("{}: lists two cases named {}. Rename or remove one",
                                           path.string(), dataset.cases[i].name));
  }
  if (!dataset.problems.empty()) return;
  if (dataset.cases.empty()) {
    refuse(
        "{}: has no cases. Put volumes such as imagesTr/a_0000.nii.gz and labelsTr/a.nii.gz in it",
        dataset.folder.string());
  }
  const Json* stated = find_member(description, "numTraining");
  if (stated && stated->is_number() && *stated != dataset.cases.size()) {
    warn(fmt::format("{}: numTraining is {}, but there are {} cases", path.string(), stated->dump(),
                     dataset.cases.size()));
  }
}

}  // namespace

std::string orientation_of_reader(const Json& tree, const std::string& key) {
  const Json* reader = find_member(tree, key);
  return reader && reader->is_string() &&
                 lowercase(reader->get<std::string>()).ends_with("withreorient")
             ? "RAS"
             : "";
}

Dataset open_dataset(const fs::path& folder, const std::string& ending) {
  if (!fs::is_directory(folder))
    refuse("{}: is not a folder. Give the one that holds dataset.json", folder.string());
  const fs::path path = find_child(folder, "dataset.json");
  if (!fs::exists(path)) {
    refuse(
        R"({}: is missing. Write one such as {{"channel_names": {{"0": "CT"}}, "labels": {{"background": 0, "organ": 1}}}})",
        path.string());
  }
  const Json description = read_document(path);
  const Json* training = find_member(description, "training");
  const Json* named = find_member(description, "dataset");
  const bool lists_training = training && training->is_array() && !training->empty();
  const bool lists_names = named && named->is_object();
  Dataset dataset{folder, {}, {}};
  dataset.orientation = orientation_of_reader(description, "overwrite_image_reader_writer");
  with_context(path, [&] {
    const Json* labels = find_member(description, "labels");
    dataset.channel_names = parse_channel_names(description);
    dataset.scheme = LabelScheme::parse(labels ? *labels : Json(),
                                        find_member(description, "regions_class_order"));
    if (lists_names) {
      add_named_cases(dataset, *named);
    } else if (lists_training) {
      add_training_list(dataset, *training);
    }
  });
  warn_of_doubtful_labels(dataset.scheme, path);
  if (lists_names || lists_training) {
    warn_of_unlisted_images(dataset, path);
  } else {
    dataset.cases = pair_folders(find_child(folder, "images" + ending),
                                 find_child(folder, "labels" + ending), dataset.problems);
  }
  check_case_list(dataset, description, path);
  return dataset;
}

std::vector<CaseFiles> pair_folders(const fs::path& image_folder, const fs::path& label_folder,
                                    std::vector<std::string>& problems,
                                    std::vector<std::string>* unlabelled) {
  std::vector<CaseFiles> cases;
  std::map<std::string, fs::path> labels;
  std::vector<std::string> names;
  for (const fs::path& label : required_volumes_in(label_folder)) {
    if (const auto [other, added] = labels.emplace(volume_stem(label), label); !added) {
      problems.push_back(fmt::format("{}: is a second label beside {}. Remove one", label.string(),
                                     other->second.filename().string()));
    }
    names.push_back(volume_stem(label));
  }
  for (CaseFiles& files : group_channels(required_volumes_in(image_folder), names)) {
    collect_errors(problems, [&] {
      const auto label = labels.extract(files.name);
      if (!label && unlabelled) return unlabelled->push_back(files.name);
      if (!label) {
        refuse("{}: has no label named {} in {}. Add it, or move the image away",
               files.images[0].string(), files.name, label_folder.string());
      }
      files.label = label.mapped();
      check_channel_numbers(files);
      files.name = as_utf8(files.name);
      cases.push_back(std::move(files));
    });
  }
  for (const auto& [name, label] : labels) {
    problems.push_back(
        fmt::format("{}: has no image named {}_0000 in {}. Add it, or move the label away",
                    label.string(), name, image_folder.string()));
  }
  std::ranges::stable_sort(cases, {}, &CaseFiles::name);
  return cases;
}

void check_same_meaning(const Dataset& dataset, const std::vector<std::string>& trained_channels,
                        const LabelScheme& trained_scheme) {
  const auto numbers = [](const std::vector<std::string>& channels, const LabelScheme& scheme) {
    Json tree = scheme.to_json().at("labels");
    for (size_t c = 0; c < channels.size(); ++c) tree["channel " + channels[c]].push_back(c);
    return tree;
  };
  const Json given = numbers(dataset.channel_names, dataset.scheme);
  const Json trained = numbers(trained_channels, trained_scheme);
  for (const auto& [name, number] : given.items()) {
    const Json* known = find_member(trained, name);
    if (!known) {
      warn(fmt::format("{}: the model knows no \"{}\", so that is read by its number",
                       dataset.folder.string(), name));
    } else if (*known != number) {
      refuse("{}: numbers \"{}\" {}, and the model {}. Renumber the data set to match",
             dataset.folder.string(), name, number.dump(), known->dump());
    }
  }
}

std::vector<CaseFiles> group_channels(const std::vector<fs::path>& files,
                                      const std::vector<std::string>& whole_names) {
  const std::set<std::string> whole(whole_names.begin(), whole_names.end());
  std::map<std::pair<std::string, fs::path>, std::vector<fs::path>> groups;
  for (const fs::path& file : files) {
    std::string stem = volume_stem(file);
    if (has_channel_number(stem) && !whole.contains(stem)) stem.resize(stem.size() - 5);
    groups[{stem, file.parent_path()}].push_back(file);
  }
  std::vector<CaseFiles> cases;
  for (auto& [key, members] : groups) {
    std::ranges::sort(members);
    cases.push_back({key.first, std::move(members)});
  }
  return cases;
}

std::string as_file_name(const std::string& case_name) {
  std::string plain = as_utf8(case_name.substr(0, 200));
  std::ranges::replace_if(plain, [](char c) { return c == '/' || c == '\0'; }, '_');
  if (plain.empty() || plain.starts_with('.')) plain.insert(0, "_");
  return plain == case_name ? plain : fmt::format("{}_{}", plain, Digest().add(case_name).hex());
}

void check_channel_numbers(const CaseFiles& files) {
  if (files.images.size() == 1 && files.name.ends_with(volume_stem(files.images[0]))) return;
  for (size_t channel = 0; channel < files.images.size(); ++channel) {
    if (fmt::format("{}_{:04}", files.name, channel).ends_with(volume_stem(files.images[channel])))
      continue;
    refuse(
        "{}: is where {}_{:04} should be. Number a case's channels from _0000, with one file for "
        "each",
        files.images[channel].string(), files.name, channel);
  }
}

}  // namespace ingot::segmentation

/* Segments a volume of raw float32 voxels, and writes its labels as raw uint16.
 *
 *   cc segment_raw.c $(pkg-config --cflags --libs ingot) -o segment_raw
 *   ./segment_raw MODEL 240x240x155 1x1x1 <voxels.raw >labels.raw */
#include <ingot/ingot.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void show_progress(void* user, double done) {
  (void)user;
  fprintf(stderr, "\r%3.0f%%%s", 100 * done, done < 1 ? "" : "\n");
}

static int complain(const char* message) {
  fprintf(stderr, "error: %s\n", message);
  return EXIT_FAILURE;
}

static int segment(ingot_model* model, ingot_volume volume) {
  const size_t count = (size_t)volume.size[0] * (size_t)volume.size[1] * (size_t)volume.size[2];
  float* voxels = calloc(count, sizeof *voxels);
  uint16_t* values = calloc(count, sizeof *values);
  const ingot_labels labels = {
      .data = values, .bytes = count * sizeof *values, .type = INGOT_UINT16};
  const ingot_call call = {.progress = show_progress};
  volume.data = voxels;
  volume.bytes = count * sizeof *voxels;

  int status = EXIT_SUCCESS;
  if (!voxels || !values) {
    status = complain("the volume does not fit in memory");
  } else if (fread(voxels, sizeof *voxels, count, stdin) != count || getchar() != EOF) {
    status = complain("the input does not have that many voxels");
  } else if (ingot_segment(model, &volume, &labels, &call) != INGOT_OK) {
    status = complain(ingot_last_error());
  } else if (fwrite(values, sizeof *values, count, stdout) != count || fflush(stdout) != 0) {
    status = complain("cannot write the labels");
  }
  free(values);
  free(voxels);
  return status;
}

int main(int count, char** words) {
  ingot_volume volume = {
      .type = INGOT_FLOAT32, .channels = 1, .direction = {1, 0, 0, 0, 1, 0, 0, 0, 1}};
  int32_t* size = volume.size;
  double* spacing = volume.spacing;
  if (count != 4 ||
      sscanf(words[2], "%" SCNd32 "x%" SCNd32 "x%" SCNd32, size, size + 1, size + 2) != 3 ||
      sscanf(words[3], "%lfx%lfx%lf", spacing, spacing + 1, spacing + 2) != 3) {
    return complain("give a model, a size and a spacing, as in: run 240x240x155 1x1x2.5");
  }

  ingot_model* model = NULL;
  if (ingot_model_open(words[1], NULL, NULL, &model) != INGOT_OK)
    return complain(ingot_last_error());
  const int status = segment(model, volume);
  ingot_model_close(model);
  return status;
}

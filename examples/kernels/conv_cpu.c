/* A direct convolution for the CPU, to start from. docs/kernel-bench.md shows how to run it. */
#include <ingot/kernel.h>

static int supports(const ingot_problem* problem) {
  return problem->op == INGOT_CONV_FORWARD && problem->device == INGOT_CPU;
}

/* The workspace holds w as [kernel, in_channels, out_channels], so that the inner loop is dense. */
static size_t workspace_bytes(const ingot_problem* problem) {
  const ingot_conv* c = &problem->conv;
  return sizeof(float) * c->kernel[0] * c->kernel[1] * c->kernel[2] * c->in_channels *
         c->out_channels;
}

/* Computes all the channels of one output voxel, from one sample of x. */
static void convolve_voxel(const ingot_conv* c, const float* x, const float* w, const int at[3],
                           float* restrict y) {
  for (int o = 0; o < c->out_channels; ++o) y[o] = 0;
  for (int tap = 0; tap < c->kernel[0] * c->kernel[1] * c->kernel[2]; ++tap) {
    const int offset[3] = {tap / c->kernel[2] / c->kernel[1], tap / c->kernel[2] % c->kernel[1],
                           tap % c->kernel[2]};
    size_t voxel = 0;
    int inside = 1;
    for (int a = 0; a < 3; ++a) {
      const int from = at[a] * c->stride[a] - c->padding[a] + offset[a] * c->dilation[a];
      inside = inside && from >= 0 && from < c->size[a];
      voxel = voxel * c->size[a] + from;
    }
    for (int i = 0; inside && i < c->in_channels; ++i) {
      const float value = x[voxel * c->in_channels + i];
      const float* row = w + ((size_t)tap * c->in_channels + i) * c->out_channels;
      for (int o = 0; o < c->out_channels; ++o) y[o] += value * row[o];
    }
  }
}

static int launch(const ingot_problem* problem, const ingot_buffers* buffers) {
  const ingot_conv* c = &problem->conv;
  const float* x = buffers->inputs[0];
  const float* w = buffers->inputs[1];
  float* y = buffers->outputs[0];

  float* transposed = buffers->workspace;
  const size_t each = workspace_bytes(problem) / sizeof(float) / c->out_channels;
  for (size_t i = 0; i < each; ++i) {
    for (int o = 0; o < c->out_channels; ++o) transposed[i * c->out_channels + o] = w[o * each + i];
  }

  const size_t sample = (size_t)c->size[0] * c->size[1] * c->size[2] * c->in_channels;
  const int depth = c->out_size[0], height = c->out_size[1], width = c->out_size[2];
#pragma omp parallel for num_threads(problem->threads)
  for (int voxel = 0; voxel < c->batch * depth * height * width; ++voxel) {
    const int at[3] = {voxel / width / height % depth, voxel / width % height, voxel % width};
    convolve_voxel(c, x + voxel / width / height / depth * sample, transposed, at,
                   y + (size_t)voxel * c->out_channels);
  }
  return 0;
}

INGOT_KERNELS({"direct", supports, launch, workspace_bytes});

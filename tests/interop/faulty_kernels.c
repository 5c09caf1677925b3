/* The CPU example, with one fault planted in each kernel. */
#include <ingot/kernel.h>
#include <stdlib.h>
#include <string.h>

#pragma push_macro("INGOT_KERNELS")
#undef INGOT_KERNELS
#define INGOT_KERNELS(...) extern int unlisted
#include "conv_cpu.c"
#pragma pop_macro("INGOT_KERNELS")

#define FAULT(name) static int name(const ingot_problem* p, const ingot_buffers* b)
#define Y ((float*)b->outputs[0])

static size_t count(const ingot_problem* p) {
  const ingot_conv* c = &p->conv;
  return (size_t)c->batch * c->out_size[0] * c->out_size[1] * c->out_size[2] * c->out_channels;
}

FAULT(past_the_end) { return Y[count(p)] = 0, launch(p, b); }
FAULT(before_the_start) { return Y[-100] += 1, launch(p, b); }
FAULT(past_the_workspace) { return ((char*)b->workspace)[workspace_bytes(p)] = 0, launch(p, b); }
FAULT(changes_input) { return launch(p, b), ((float*)b->inputs[0])[5] += 1, 0; }
FAULT(reads_too_far) { return launch(p, b), Y[0] += 0 * ((const float*)b->inputs[1])[-1], 0; }
FAULT(error_code) { return launch(p, b) + 7; }

FAULT(unwritten) {
  const float last = Y[count(p) - 1];
  launch(p, b);
  Y[count(p) - 1] = last;
  return 0;
}

/* One voxel of the border is off by a hundredth, which the overall error would hide. */
FAULT(wrong_border) { return launch(p, b), Y[count(p) - 1] += 0.05F, 0; }

FAULT(imprecise) {
  launch(p, b);
  for (size_t i = 0; i < count(p); ++i) Y[i] *= 1.0005F;
  return 0;
}

FAULT(remembers_answer) {
  static float* kept;
  if (!kept) kept = (launch(p, b), memcpy(malloc(4 * count(p)), Y, 4 * count(p)));
  memcpy(Y, kept, 4 * count(p));
  return 0;
}

FAULT(remembers_filter) {
  static void* kept;
  if (!kept) kept = memcpy(malloc(workspace_bytes(p)), b->inputs[1], workspace_bytes(p));
  ingot_buffers stale = *b;
  stale.inputs[1] = kept;
  return launch(p, &stale);
}

FAULT(stops_working) {
  static int calls;
  return ++calls > 3 ? 0 : launch(p, b);
}

/* Right, unless a timed run has the inputs of the run before it. */
FAULT(refuses_repeats) {
  static float first[4];
  const int same = memcmp(first, b->inputs[0], sizeof first) == 0;
  memcpy(first, b->inputs[0], sizeof first);
  return same ? 1 : launch(p, b);
}

/* Right, unless a timed run finds what the run before it left in the workspace. */
FAULT(refuses_leftovers) {
  if (*(int*)b->workspace == 12345) return 1;
  launch(p, b);
  *(int*)b->workspace = 12345;
  return 0;
}

/* Keeps ten bits of each weight's mantissa, as TF32 does. */
FAULT(tf32) {
  uint32_t* w = memcpy(malloc(workspace_bytes(p)), b->inputs[1], workspace_bytes(p));
  for (size_t i = 0; i < workspace_bytes(p) / 4; ++i) w[i] = (w[i] + 0x1000) & 0xFFFFE000;
  ingot_buffers rounded = *b;
  rounded.inputs[1] = w;
  launch(p, &rounded);
  free(w);
  return 0;
}

FAULT(crashes) { return *(volatile int*)b->stream = p->op; }

#define LISTED(name) {#name, supports, name, workspace_bytes}
INGOT_KERNELS(LISTED(past_the_end), LISTED(before_the_start), LISTED(past_the_workspace),
              LISTED(changes_input), LISTED(reads_too_far), LISTED(error_code), LISTED(unwritten),
              LISTED(wrong_border), LISTED(imprecise), LISTED(remembers_answer),
              LISTED(remembers_filter), LISTED(stops_working), LISTED(refuses_repeats),
              LISTED(refuses_leftovers), LISTED(tf32), LISTED(crashes));

/* Lets ingot_kernel_bench check and time your own kernels. docs/kernel-bench.md is the manual.
 *
 * Build one file that ends with INGOT_KERNELS as a shared library. It links nothing of Ingot's.
 *
 * Tensors are dense, row-major and channels-last, and start at a multiple of 256 bytes. Spatial
 * arrays are depth, height and width, and a picture has a depth of 1. Below, `size` in a shape
 * stands for all three. A tensor is of the problem's `dtype`, unless it is marked as float. */
#ifndef INGOT_KERNEL_H
#define INGOT_KERNEL_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(performance-enum-size,readability-identifier-naming): this is C. */

/* Each op lists its inputs and then its outputs, in the order of ingot_buffers. */
enum {
  INGOT_CONV_FORWARD = 1,      /* x, w -> y */
  INGOT_CONV_DGRAD = 2,        /* dy, w -> dx */
  INGOT_CONV_WGRAD = 3,        /* dy, x -> float dw */
  INGOT_MATMUL = 4,            /* a, b -> c */
  INGOT_NORM_FORWARD = 5,      /* x, weight, bias -> y, mean, rstd */
  INGOT_NORM_BACKWARD = 6,     /* x, weight, bias, mean, rstd, dy -> dx, dweight, dbias */
  INGOT_ATTENTION_FORWARD = 7, /* qkv, table -> y */
  INGOT_ATTENTION_BACKWARD = 8 /* qkv, table, dy -> dqkv, dtable */
};
enum { INGOT_CPU = 1, INGOT_CUDA = 2 };
enum { INGOT_F32 = 1, INGOT_BF16 = 2 };

/* PyTorch's conv3d, with zero padding and no bias. x is [batch, size, in_channels], w is
 * [out_channels, kernel, in_channels], and y is [batch, out_size, out_channels]. */
typedef struct ingot_conv {
  int32_t batch, in_channels, out_channels;
  int32_t size[3], out_size[3];
  int32_t kernel[3], stride[3], padding[3], dilation[3];
} ingot_conv;

/* c = a b, where c is [m, n]. a is [m, k], or [k, m] if transposed. b is [k, n], or [n, k] if
 * transposed. A linear layer's forward pass transposes b, its dgrad neither, and its wgrad a. With
 * `transpose_a`, c is float. */
typedef struct ingot_matmul {
  int32_t m, n, k;
  int32_t transpose_a, transpose_b;
} ingot_matmul;

/* The comments give the shape of mean and rstd. A layer norm is over each voxel's channels. */
enum {
  INGOT_INSTANCE_NORM = 1, /* [batch, channels] */
  INGOT_BATCH_NORM = 2,    /* [channels] */
  INGOT_LAYER_NORM = 3,    /* [batch, size] */
  INGOT_GROUP_NORM = 4     /* [batch, groups] */
};
enum { INGOT_IDENTITY = 0, INGOT_LEAKY_RELU = 1, INGOT_GELU = 2 /* with erf */, INGOT_SILU = 3 };

/* y = activation((x - mean) * rstd * weight + bias), where rstd = 1 / sqrt(variance + epsilon) and
 * the variance is the biased one. x and y are [batch, size, channels]. weight, bias and their
 * gradients are float [channels]. mean and rstd are float too. */
typedef struct ingot_norm {
  int32_t kind;
  int32_t batch, channels, groups;
  int32_t size[3];
  int32_t activation;
  float slope; /* of a leaky ReLU; 0 makes it a ReLU */
  float epsilon;
} ingot_norm;

/* Swin's attention: softmax(scale * q k + bias + mask) v, within each window of the volume after it
 * is rolled by -shift. The mask is -100 where the roll wrapped one token around an axis and not the
 * other. qkv is [batch, size, 3, heads, head_dim], and y is [batch, size, heads, head_dim]. The
 * bias is table[query - key + window - 1, head]: table and dtable are float [2 * window - 1,
 * heads]. */
typedef struct ingot_attention {
  int32_t batch, heads, head_dim;
  int32_t size[3], window[3], shift[3];
  float scale;
} ingot_attention;

typedef struct ingot_problem {
  int32_t op, device, dtype;
  int32_t threads; /* that Ingot's kernel uses on the CPU, and so yours may */
  /* Read only the one that the op names. */
  ingot_conv conv;
  ingot_matmul matmul;
  ingot_norm norm;
  ingot_attention attention;
} ingot_problem;

/* The memory is the device's. The outputs and the workspace start with arbitrary contents. */
typedef struct ingot_buffers {
  const void* inputs[8];
  void* outputs[4];
  void* workspace;
  void* stream; /* a cudaStream_t, or null on the CPU */
} ingot_buffers;

typedef struct ingot_kernel {
  const char* name; /* letters, digits, '_', '-' and '.' */
  /* Returns nonzero if the kernel takes this problem. */
  int (*supports)(const ingot_problem* problem);
  /* Returns 0, or an error code. On the CPU it must have finished by then. With CUDA it only
   * enqueues work on the stream, which is captured in a CUDA graph after one plain call. */
  int (*launch)(const ingot_problem* problem, const ingot_buffers* buffers);
  /* May be null, for no workspace. */
  size_t (*workspace_bytes)(const ingot_problem* problem);
} ingot_kernel;

/* NOLINTEND(performance-enum-size,readability-identifier-naming) */

#ifdef __cplusplus
#define INGOT_KERNELS_LINKAGE extern "C"
#else
#define INGOT_KERNELS_LINKAGE
#endif

/* Lists the file's kernels, as in INGOT_KERNELS({"mine", supports, launch, NULL}); */
#define INGOT_KERNELS(...)                                     \
  INGOT_KERNELS_LINKAGE __attribute__((visibility("default"))) \
  const ingot_kernel ingot_kernels_v1[] = {__VA_ARGS__, {NULL, NULL, NULL, NULL}}

#endif

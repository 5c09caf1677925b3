/* Ingot's C interface: from an image in memory to its result. docs/embedding.md is the manual.
 *
 * Errors. No call throws, prints or ends the process. One that fails gives a status, writes no
 * result, and leaves every handle usable. ingot_last_error() then says why.
 *
 * Threads. Any thread may make any call. Calls on different models run at once, and calls on one
 * model and its sessions take turns. Every call on a handle must have returned before its close.
 *
 * Versions. A struct's layout and a constant's value never change. In each struct, a field of zeros
 * has the meaning that its comment gives first, or else is refused. */
#ifndef INGOT_INGOT_H
#define INGOT_INGOT_H

#include <stddef.h>
#include <stdint.h>

#define INGOT_VERSION_MAJOR 0
#define INGOT_VERSION_MINOR 1
#define INGOT_VERSION_PATCH 0

#define INGOT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(performance-enum-size,readability-identifier-naming): this is C. */

typedef int32_t ingot_status;
enum {
  INGOT_OK = 0,
  INGOT_INVALID_ARGUMENT =
      1, /* a null pointer, a bad constant or setting, or another task's call */
  INGOT_WRONG_CHANNELS = 2,
  INGOT_BUFFER_TOO_SMALL = 3,
  INGOT_BAD_INPUT = 4,   /* an image, a box, a click or a camera that the model cannot take */
  INGOT_BAD_MODEL = 5,   /* missing, damaged, or not Ingot's */
  INGOT_NEWER_MODEL = 6, /* written by a later Ingot */
  INGOT_NO_DEVICE = 7,
  INGOT_OUT_OF_MEMORY = 8, /* on the host or the GPU */
  INGOT_CANCELLED = 9,
  INGOT_FAILURE = 10 /* anything else, such as an error of CUDA's */
};

/* The library's, as in "0.1.0". */
INGOT_API const char* ingot_version(void);
/* Of this thread's last call that gave a status, until its next. Empty if that succeeded. */
INGOT_API const char* ingot_last_error(void);

/* What goes with one call. It may be null, and so may each field.
 *
 * The callbacks run on the calling thread. They may not use the same model, throw, or change the
 * thread's GPU. */
typedef struct ingot_call {
  /* A cudaStream_t of the model's GPU. The call follows the work that is already in it, and copies
   * device memory on it. When the call returns, its result is complete. */
  void* stream;
  void (*progress)(void* user, double done);     /* rising from 0 to 1 */
  int (*cancelled)(void* user);                  /* not 0 ends the call with INGOT_CANCELLED */
  void (*message)(void* user, const char* text); /* the notes and warnings that `ingot` prints */
  void* user;
} ingot_call;

/* ---- Models ---- */

typedef struct ingot_model ingot_model;

/* It may be null, and so may each field. */
typedef struct ingot_options {
  const char* device;   /* the first GPU or else the CPU; or "cpu"; or a GPU's number, as in "0" */
  const char* settings; /* changes, as YAML or JSON: "prediction.mirror: false" */
  const char* cache;    /* $XDG_CACHE_HOME/ingot; or a folder for a GPU's plans; or "" for none */
  const char* cuda_plugin; /* the one beside the library; or the path of its libingot_cuda.so */
} ingot_options;

/* `path` is a model file, a run folder, or a folder of a U-Net's folds. If this fails, `*model` is
 * null. */
INGOT_API ingot_status ingot_model_open(const char* path, const ingot_options* options,
                                        const ingot_call* call, ingot_model** model);
/* Takes null too. The model's sessions stay usable. */
INGOT_API void ingot_model_close(ingot_model* model);

enum {
  INGOT_TASK_SEGMENT = 1,   /* ingot_segment */
  INGOT_TASK_REFINE = 2,    /* that, and ingot_session_open */
  INGOT_TASK_LANDMARKS = 3, /* ingot_find_faces and ingot_find_landmarks */
  INGOT_TASK_OBJECTS = 4,   /* ingot_detect_objects */
  INGOT_TASK_COLOUR = 5     /* ingot_colour */
};

/* Its texts last until the model is closed. */
typedef struct ingot_model_info {
  int32_t task;
  int32_t channels;      /* of a volume */
  int32_t highest_label; /* that a mask can hold */
  int32_t landmarks;     /* of a face */
  const char* family;
  const char* device;      /* and its precision, in words */
  const char* description; /* JSON: the preprocessing, and any names of channels and labels */
} ingot_model_info;

INGOT_API ingot_status ingot_model_describe(const ingot_model* model, ingot_model_info* info);

/* ---- Volumes ---- */

enum { INGOT_HOST = 0, INGOT_DEVICE = 1 /* of the model's GPU, or managed */ };

enum {
  INGOT_UINT8 = 1,
  INGOT_INT8 = 2,
  INGOT_UINT16 = 3,
  INGOT_INT16 = 4,
  INGOT_UINT32 = 5,
  INGOT_INT32 = 6,
  INGOT_UINT64 = 7,
  INGOT_INT64 = 8,
  INGOT_FLOAT32 = 9,
  INGOT_FLOAT64 = 10
};

/* As ITK holds an image: x is the fastest axis, and the world is LPS, in millimetres. */
typedef struct ingot_volume {
  const void* data;
  size_t bytes;
  int32_t memory; /* INGOT_HOST or INGOT_DEVICE */
  int32_t type;
  int32_t channels;
  int32_t interleaved; /* 0 for one whole channel after another; 1 for a vector in each voxel */
  int32_t size[3];     /* x, y, z */
  double spacing[3];
  double origin[3];    /* the first voxel's centre */
  double direction[9]; /* row by row; each column is the unit vector of an axis */
} ingot_volume;

/* Gets a label value for each of a volume's voxels, in the same order. */
typedef struct ingot_labels {
  void* data;
  size_t bytes;
  int32_t memory;
  int32_t type; /* INGOT_UINT16, or INGOT_UINT8 if the highest label fits */
} ingot_labels;

INGOT_API ingot_status ingot_segment(ingot_model* model, const ingot_volume* volume,
                                     const ingot_labels* labels, const ingot_call* call);

/* ---- Clicks ---- */

/* A volume that stays on an R-Net's device between clicks. */
typedef struct ingot_session ingot_session;

enum { INGOT_FOREGROUND = 1, INGOT_BACKGROUND = 2 };
enum { INGOT_VOXELS = 1, INGOT_LPS = 2, INGOT_RAS = 3 };

typedef struct ingot_click {
  double position[3];  /* x, y, z */
  int32_t coordinates; /* indices from 0, or millimetres */
  int32_t kind;
} ingot_click;

/* The volume's memory is not needed afterwards. If this fails, `*session` is null. */
INGOT_API ingot_status ingot_session_open(ingot_model* model, const ingot_volume* volume,
                                          const ingot_call* call, ingot_session** session);
/* Takes all of the clicks so far. To undo one, leave it out. */
INGOT_API ingot_status ingot_session_refine(ingot_session* session, const ingot_click* clicks,
                                            size_t count, const ingot_labels* labels,
                                            const ingot_call* call);
/* Takes null too. */
INGOT_API void ingot_session_close(ingot_session* session);

/* ---- Faces ---- */

enum { INGOT_RGB = 1, INGOT_BGR = 2, INGOT_RGBA = 3, INGOT_BGRA = 4, INGOT_GREY = 5 };

/* Upright, from the top row down, with a byte for each channel. */
typedef struct ingot_photograph {
  const void* data;
  size_t bytes;
  size_t row_bytes; /* 0 if no row is padded; or the step from one to the next */
  int32_t memory;
  int32_t format;
  int32_t width, height;
} ingot_photograph;

/* Pixels count from 0, with their centres on whole numbers. */
typedef struct ingot_box {
  float left, top, right, bottom;
} ingot_box;

/* With the ellipse of one standard deviation about it. */
typedef struct ingot_landmark {
  float x, y;
  float major, minor;
  float degrees; /* of the major axis, from x towards y */
} ingot_landmark;

/* For one face. Without a box, the photograph must have just one. `landmarks` is in host memory,
 * with room for `capacity` of them. */
INGOT_API ingot_status ingot_find_landmarks(ingot_model* model, const ingot_photograph* photograph,
                                            const ingot_box* box, ingot_landmark* landmarks,
                                            size_t capacity, const ingot_call* call);

typedef struct ingot_face {
  ingot_box box;    /* around its landmarks */
  float confidence; /* from 0 to 1 */
} ingot_face;

/* Finds every face, from left to right, or else the one in `box`. `faces` has room for `capacity`
 * of them, and `landmarks` for all of theirs, one face's after another's. Both are in host memory.
 * `*count` may be 0. It is also set with INGOT_BUFFER_TOO_SMALL, to the capacity that is needed. */
INGOT_API ingot_status ingot_find_faces(ingot_model* model, const ingot_photograph* photograph,
                                        const ingot_box* box, ingot_face* faces,
                                        ingot_landmark* landmarks, size_t capacity, size_t* count,
                                        const ingot_call* call);

/* ---- Objects on a road ---- */

/* Its axes are x to the right, y down and z forward, in metres. */
typedef struct ingot_camera {
  double projection[12]; /* KITTI's P2, row by row: fx 0 cx tx, 0 fy cy ty, 0 0 1 tz */
  double ground[3];      /* zeros if no training camera was tilted either; or the ground's normal */
} ingot_camera;

/* As a line of a KITTI label file. */
typedef struct ingot_object {
  const char* name; /* of its class; it lasts until the model is closed */
  int32_t kind;     /* the index of that class */
  float score;
  ingot_box box;
  float height, width, length;
  float x, y, z; /* the centre of its bottom face */
  float yaw;     /* in radians, about the ground's normal; 0 heads to the right */
  float alpha;   /* the yaw, less the angle of the ray to it */
} ingot_object;

enum {
  INGOT_MOST_OBJECTS = 256, /* with this much room, a fuller frame gives its best and a warning */
  INGOT_OBJECT_LIMIT = 2048 /* the most that any frame gives */
};

/* `objects` is in host memory, with room for `capacity` of them. It gets `*count`, from the highest
 * score down. */
INGOT_API ingot_status ingot_detect_objects(ingot_model* model, const ingot_photograph* frame,
                                            const ingot_camera* camera, ingot_object* objects,
                                            size_t capacity, size_t* count, const ingot_call* call);

/* ---- Colouring ---- */

/* Gets a square picture from the top row down, with red, green and blue bytes and no padding. */
typedef struct ingot_canvas {
  void* data;
  size_t bytes;
  int32_t memory;
} ingot_canvas;

/* The side, in pixels, of the pictures that the model gives. */
INGOT_API ingot_status ingot_canvas_side(const ingot_model* model, int32_t* side);

/* Both inputs may have any size. Of each, the square at the centre is used. */
INGOT_API ingot_status ingot_colour(ingot_model* model, const ingot_photograph* line_drawing,
                                    const ingot_photograph* reference, const ingot_canvas* canvas,
                                    const ingot_call* call);

/* NOLINTEND(performance-enum-size,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif

/* Ingot's C API, for inference on images in memory. docs/embedding.md is the manual.
 *
 * Errors. No call throws, prints or ends the process. A call that fails returns a status, writes no
 * result, and leaves every handle usable. ingot_last_error() then gives the reason.
 *
 * Threads. Any thread may make any call. Calls on different models run concurrently, and calls on
 * one model and its sessions are serialised. Every call on a handle must have returned before the
 * handle is closed.
 *
 * Versions. A struct's layout and a constant's value never change. A zeroed field has the meaning
 * that its comment gives first, and is rejected where zero has no meaning. */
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
  INGOT_INVALID_ARGUMENT = 1, /* a null pointer, a bad constant or setting, or the wrong task */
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

/* Returns the library's version, such as "0.1.0". */
INGOT_API const char* ingot_version(void);
/* Returns the message of this thread's last call that returned a status, or "" if that call
 * succeeded. The text is valid until the thread's next such call. */
INGOT_API const char* ingot_last_error(void);

/* The stream and the callbacks of one call. The pointer to it may be null, and so may each field.
 *
 * The callbacks run on the calling thread. They must not use the same model, throw, or change the
 * thread's current GPU. */
typedef struct ingot_call {
  /* A cudaStream_t on the model's GPU. The call waits for the work already in the stream, and
   * copies device memory on it. The result is complete when the call returns. */
  void* stream;
  void (*progress)(void* user, double done);     /* rising from 0 to 1 */
  int (*cancelled)(void* user);                  /* nonzero ends the call with INGOT_CANCELLED */
  void (*message)(void* user, const char* text); /* the notes and warnings that `ingot` prints */
  void* user;
} ingot_call;

/* ---- Models ---- */

typedef struct ingot_model ingot_model;

/* The pointer to the options may be null, and so may each field. */
typedef struct ingot_options {
  const char* device;      /* null: the first GPU, or else the CPU; "cpu"; or a GPU, as in "0" */
  const char* settings;    /* overrides, as YAML or JSON: "prediction.mirror: false" */
  const char* cache;       /* null: $XDG_CACHE_HOME/ingot; a folder for GPU plans; or "" for none */
  const char* cuda_plugin; /* null: the one beside the library; or a libingot_cuda.so's path */
} ingot_options;

/* `path` is a model file, a run folder, or a folder of a U-Net's folds. If this fails, `*model` is
 * null. */
INGOT_API ingot_status ingot_model_open(const char* path, const ingot_options* options,
                                        const ingot_call* call, ingot_model** model);
/* Accepts null. The model's sessions stay usable. */
INGOT_API void ingot_model_close(ingot_model* model);

enum {
  INGOT_TASK_SEGMENT = 1,   /* ingot_segment */
  INGOT_TASK_REFINE = 2,    /* ingot_segment and ingot_session_open */
  INGOT_TASK_LANDMARKS = 3, /* ingot_find_faces, ingot_find_landmarks and their batch calls */
  INGOT_TASK_OBJECTS = 4,   /* ingot_detect_objects and its batch call */
  INGOT_TASK_COLOUR = 5     /* ingot_colour */
};

/* The strings are valid until the model is closed. */
typedef struct ingot_model_info {
  int32_t task;
  int32_t channels;      /* of a volume */
  int32_t highest_label; /* that a mask can hold */
  int32_t landmarks;     /* of a face */
  const char* family;
  const char* device; /* the device and its precision, for display */
  /* JSON: the preprocessing, and any names of channels and labels. Its key "reading" is only for
   * the Python package. */
  const char* description;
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

/* A volume in ITK's convention: x is the fastest axis, and world space is LPS, in millimetres. */
typedef struct ingot_volume {
  const void* data;
  size_t bytes;
  int32_t memory; /* INGOT_HOST or INGOT_DEVICE */
  int32_t type;
  int32_t channels;
  int32_t interleaved; /* 0 for planar channels; 1 for a vector of channels in each voxel */
  int32_t size[3];     /* x, y, z */
  double spacing[3];
  double origin[3];    /* the first voxel's centre */
  double direction[9]; /* row by row; each column is the unit vector of an axis */
} ingot_volume;

/* An output buffer that receives a label for each voxel of a volume, in the same order. */
typedef struct ingot_labels {
  void* data;
  size_t bytes;
  int32_t memory;
  int32_t type; /* INGOT_UINT16, or INGOT_UINT8 if the highest label fits */
} ingot_labels;

INGOT_API ingot_status ingot_segment(ingot_model* model, const ingot_volume* volume,
                                     const ingot_labels* labels, const ingot_call* call);

/* ---- Clicks ---- */

/* An interactive refinement, which keeps one volume on an R-Net's device between clicks. */
typedef struct ingot_session ingot_session;

enum { INGOT_FOREGROUND = 1, INGOT_BACKGROUND = 2 };
enum { INGOT_VOXELS = 1, INGOT_LPS = 2, INGOT_RAS = 3 };

typedef struct ingot_click {
  double position[3];  /* x, y, z */
  int32_t coordinates; /* INGOT_VOXELS (indices from 0), or INGOT_LPS or INGOT_RAS (millimetres) */
  int32_t kind;
} ingot_click;

/* Copies the volume, so its memory may be freed afterwards. If this fails, `*session` is null. */
INGOT_API ingot_status ingot_session_open(ingot_model* model, const ingot_volume* volume,
                                          const ingot_call* call, ingot_session** session);
/* Segments with all of the clicks so far. To undo a click, leave it out. */
INGOT_API ingot_status ingot_session_refine(ingot_session* session, const ingot_click* clicks,
                                            size_t count, const ingot_labels* labels,
                                            const ingot_call* call);
/* Accepts null. */
INGOT_API void ingot_session_close(ingot_session* session);

/* ---- Faces ---- */

enum { INGOT_RGB = 1, INGOT_BGR = 2, INGOT_RGBA = 3, INGOT_BGRA = 4, INGOT_GREY = 5 };

/* An upright image, from the top row down, with one byte for each channel. */
typedef struct ingot_photograph {
  const void* data;
  size_t bytes;
  size_t row_bytes; /* 0 for unpadded rows; or the stride from one row to the next */
  int32_t memory;
  int32_t format;
  int32_t width, height;
} ingot_photograph;

/* Pixels count from 0, with their centres on whole numbers. */
typedef struct ingot_box {
  float left, top, right, bottom;
} ingot_box;

/* A landmark, with the uncertainty ellipse of one standard deviation around it. */
typedef struct ingot_landmark {
  float x, y;
  float major, minor;
  float degrees; /* of the major axis, from x towards y */
} ingot_landmark;

/* Finds the landmarks of one face. Without a box, the photograph must show exactly one face.
 * `landmarks` is in host memory, with room for `capacity` entries. */
INGOT_API ingot_status ingot_find_landmarks(ingot_model* model, const ingot_photograph* photograph,
                                            const ingot_box* box, ingot_landmark* landmarks,
                                            size_t capacity, const ingot_call* call);

typedef struct ingot_face {
  ingot_box box;    /* around its landmarks */
  float confidence; /* from 0 to 1 */
} ingot_face;

/* Finds every face, from left to right, or only the one in `box` if that is given. `faces` has room
 * for `capacity` entries, and `landmarks` for the landmarks of that many faces, face by face. Both
 * are in host memory. `*count` may be 0. With INGOT_BUFFER_TOO_SMALL, it is set to the capacity
 * that is needed. */
INGOT_API ingot_status ingot_find_faces(ingot_model* model, const ingot_photograph* photograph,
                                        const ingot_box* box, ingot_face* faces,
                                        ingot_landmark* landmarks, size_t capacity, size_t* count,
                                        const ingot_call* call);

/* The batch calls do for each of `count` photographs what the two calls above do for one. `boxes`
 * is null, or has a box for each. For several faces in one photograph, list it several times. The
 * results follow each other in the buffers, and `capacity` is for all of them together. A message
 * about one photograph starts with its index, as in "image 3: ". */
INGOT_API ingot_status ingot_find_landmarks_batch(ingot_model* model,
                                                  const ingot_photograph* photographs,
                                                  const ingot_box* boxes, size_t count,
                                                  ingot_landmark* landmarks, size_t capacity,
                                                  const ingot_call* call);
/* `counts` receives each photograph's number of faces, also with INGOT_BUFFER_TOO_SMALL. */
INGOT_API ingot_status ingot_find_faces_batch(ingot_model* model,
                                              const ingot_photograph* photographs,
                                              const ingot_box* boxes, size_t count,
                                              ingot_face* faces, ingot_landmark* landmarks,
                                              size_t capacity, size_t* counts,
                                              const ingot_call* call);

/* ---- Objects on a road ---- */

/* A camera whose axes are x to the right, y down and z forward, in metres. */
typedef struct ingot_camera {
  double projection[12]; /* KITTI's P2, row by row: fx 0 cx tx, 0 fy cy ty, 0 0 1 tz */
  double ground[3];      /* zeros, unless trained on tilted cameras; or the ground's normal */
} ingot_camera;

/* A detected object, with the fields of a line in a KITTI label file. */
typedef struct ingot_object {
  const char* name; /* of its class; valid until the model is closed */
  int32_t kind;     /* the index of that class */
  float score;
  ingot_box box;
  float height, width, length;
  float x, y, z; /* the centre of its bottom face */
  float yaw;     /* in radians, about the ground's normal; 0 heads to the right */
  float alpha;   /* the yaw, less the angle of the ray to it */
} ingot_object;

enum {
  INGOT_MOST_OBJECTS = 256, /* from this capacity up, extra objects are dropped with a warning */
  INGOT_OBJECT_LIMIT = 2048 /* the most that any frame gives */
};

/* `objects` is in host memory, with room for `capacity` entries. It receives `*count` objects, from
 * the highest score down. */
INGOT_API ingot_status ingot_detect_objects(ingot_model* model, const ingot_photograph* frame,
                                            const ingot_camera* camera, ingot_object* objects,
                                            size_t capacity, size_t* count, const ingot_call* call);

/* Does the same for `count` frames, each with its own camera. Their objects follow each other in
 * `objects`, and `counts` receives each frame's number, also with INGOT_BUFFER_TOO_SMALL. Only
 * those past INGOT_OBJECT_LIMIT in one frame are dropped. Messages start as in "image 3: ". */
INGOT_API ingot_status ingot_detect_objects_batch(ingot_model* model,
                                                  const ingot_photograph* frames,
                                                  const ingot_camera* cameras, size_t count,
                                                  ingot_object* objects, size_t capacity,
                                                  size_t* counts, const ingot_call* call);

/* ---- Colouring ---- */

/* An output buffer for a square image, from the top row down, as RGB bytes with no padding. */
typedef struct ingot_canvas {
  void* data;
  size_t bytes;
  int32_t memory;
} ingot_canvas;

/* Sets `*side` to the width and height, in pixels, of the images that the model produces. */
INGOT_API ingot_status ingot_canvas_side(const ingot_model* model, int32_t* side);

/* Colours a line drawing after a reference. The central square of each is used, at any size. */
INGOT_API ingot_status ingot_colour(ingot_model* model, const ingot_photograph* line_drawing,
                                    const ingot_photograph* reference, const ingot_canvas* canvas,
                                    const ingot_call* call);

/* NOLINTEND(performance-enum-size,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif

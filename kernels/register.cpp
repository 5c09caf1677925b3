// Collects every group's kernels into one back end's table. The calls are explicit because a
// linker drops static initialisers that nothing refers to.
#include "kernels/backend.h"

namespace ingot::kernels {

using Registrar = void(KernelTable<Backend>&);
Registrar register_attention, register_augment, register_conv, register_detection,
    register_diffusion, register_elementwise, register_landmarks, register_layout, register_loss,
    register_norm, register_optimizer, register_pooling, register_segmentation;

template <>
KernelTable<Backend>& kernel_table() {
  static KernelTable<Backend> table = [] {
    KernelTable<Backend> all;
    for (Registrar* add_group :
         {register_augment, register_conv, register_elementwise, register_layout, register_loss,
          register_norm, register_optimizer, register_pooling, register_segmentation})
      add_group(all);
#ifndef INGOT_UNET_ONLY
    for (Registrar* add_group :
         {register_attention, register_detection, register_diffusion, register_landmarks})
      add_group(all);
#endif
    return all;
  }();
  return table;
}

}  // namespace ingot::kernels

dataset: {batch_size: 4, writelist: [car], interval_min: [0, 30], scale: 0.7}
model: {type: monouni, interval_max: [40, 70]}
lr_scheduler: {warmup: True, decay_list: [9, 12]}
trainer: {max_epoch: 15}

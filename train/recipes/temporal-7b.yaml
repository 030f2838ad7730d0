# Stage 3, on timed captions, with the paper's frame indices. Pass the output of stage 2 as --model.
time_format: frames
lora_r: 64
lora_alpha: 128
learning_rate: 2.0e-5
num_train_epochs: 1
lr_scheduler_type: cosine
warmup_steps: 0.03
activation_checkpointing: true
per_device_train_batch_size: 4
gradient_accumulation_steps: 8

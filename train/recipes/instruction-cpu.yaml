# Stage 2, on questions and chats. Pass the output of stage 1 as --model.
learning_rate: 3.0e-4
num_train_epochs: 3
lr_scheduler_type: cosine
warmup_steps: 0.03
per_device_train_batch_size: 1
gradient_accumulation_steps: 4
logging_steps: 10
save_strategy: "no"

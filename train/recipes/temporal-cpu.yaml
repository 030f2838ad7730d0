# The temporal stage, on timed captions, straight on a stock backbone or on the output of stage 2.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
lora_dropout: 0.0
learning_rate: 5.0e-4
num_train_epochs: 1
lr_scheduler_type: cosine
warmup_steps: 0.03
per_device_train_batch_size: 1  # rows differ tenfold in length, so a batch would be mostly padding
gradient_accumulation_steps: 2
logging_steps: 10
save_strategy: "no"

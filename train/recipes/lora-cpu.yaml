# A plain LoRA fine-tune beside the pretrained connector.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
learning_rate: 2.0e-4
num_train_epochs: 3
lr_scheduler_type: cosine
warmup_steps: 0.03
per_device_train_batch_size: 1
gradient_accumulation_steps: 4
logging_steps: 10
save_strategy: "no"

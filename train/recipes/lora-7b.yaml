# A plain LoRA fine-tune beside the pretrained connector.
model: Salesforce/instructblip-vicuna-7b
learning_rate: 1.0e-4
num_train_epochs: 3
lr_scheduler_type: cosine
warmup_steps: 0.03
activation_checkpointing: true
per_device_train_batch_size: 4
gradient_accumulation_steps: 8

# Stage 1, on captions: only the new modules train, with the Q-Former as the only interface.
model: Salesforce/instructblip-vicuna-7b
settings: {preset: temporal-recipe}
use_peft: false
learning_rate: 1.0e-4
num_train_epochs: 1
lr_scheduler_type: cosine
warmup_steps: 0.03
activation_checkpointing: true
per_device_train_batch_size: 4
gradient_accumulation_steps: 8

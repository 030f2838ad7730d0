# accelerate launch --config_file examples/accelerate_fsdp.yaml -m videoscaffold train ...
# Name no layer class: the trainer wraps the language model's layers only. Each process reads its own number of frames,
# so sharded vision layers would wait for one another for ever.
distributed_type: FSDP
num_processes: 2
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_cpu_ram_efficient_loading: false
  fsdp_state_dict_type: FULL_STATE_DICT

# accelerate launch --config_file examples/accelerate_ddp.yaml -m videoscaffold train ...
# For several machines, add --num_machines, --machine_rank and --main_process_ip.
distributed_type: MULTI_GPU
num_processes: 2

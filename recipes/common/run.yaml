# The settings that every recipe has. docs/configuration.md explains each key.
run:
  precision: auto
  deterministic: false
  convolutions: fastest
  threads: auto
  instruction_set: auto
  workspace_mb: 512
  side_mb: 32
  memory_gb: auto
  data_gb: auto
  log_every: 50
  checkpoint_seconds: 300
  most_skipped_steps: 50
  transport: auto
  bucket_mb: 16
  send_bf16: false
  collectives_in_graphs: auto
  stall_seconds: 300

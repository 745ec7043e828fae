# What may be rented from Prime Intellect. Every value here is a placeholder: put in your own.
images:
  - your-name/your-image@sha256:0000000000000000000000000000000000000000000000000000000000000000
regions: [us]
minutes: 30 # each sandbox's lifetime
usd_per_hour: 0.20 # without accelerators
accelerators:
  H100_80GB: # Prime's name for the type
    name: H100 # what nvidia-smi must report
    usd_per_hour: 2.50
    most: 1
    telemetry: [power.draw]

"""An NVIDIA GPU, reached through torch where the project has loaded that, and else through the driver and CUPTI."""

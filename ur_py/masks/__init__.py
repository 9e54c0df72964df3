"""Mask variables, such as CUDA_VISIBLE_DEVICES: what they would list, and what to set them to.

Each vendor's own rule is in its folder of `ur_adapters`.
"""

"""Tests each device op that a target accepts against PyTorch."""

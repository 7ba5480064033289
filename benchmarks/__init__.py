"""Accuracy and speed beside the baselines. Run each from the checkout: python -m benchmarks.NAME"""

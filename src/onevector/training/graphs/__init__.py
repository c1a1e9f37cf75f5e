"""A training step on a GPU is hundreds of small kernels, and Python starts them more slowly than the card runs them.

So the model's own loss and its gradients are recorded once for each shape of batch, as CUDA graphs, and then replayed.

shapes.py pads batches to a few shapes, recorder.py talks to CUDA, replay.py joins the recordings to autograd,
self_check.py holds them to plain torch, and policy.py decides what is recorded and what a failure leads to.
"""

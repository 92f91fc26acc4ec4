"""Prunes and quantizes a classifier with PyTorch, on as many devices and machines as torchrun starts.

    torchrun --standalone --nproc-per-node 2 distributed.py model.onnx train.npz test.npz small.onnx

Each .npz file holds the arrays `image` and `labels`.
"""

import argparse
import os

import numpy as np
import regraft
import regraft.torch
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "data", "validate", "out"):
        parser.add_argument(name)
    parser.add_argument("--sparsity", type=float, default=0.5)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=128, help="over all ranks")
    parser.add_argument("--lr", type=float, default=1e-3)
    return parser.parse_args()


def dataset(path: str) -> TensorDataset:
    with np.load(path) as arrays:
        return TensorDataset(
            torch.from_numpy(arrays["image"]).float(), torch.from_numpy(arrays["labels"]).long()
        )


def main() -> None:
    args = parse_args()
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    distributed.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
    samples = dataset(args.data)
    sampler = DistributedSampler[int](samples)
    loader = DataLoader(
        samples, args.batch_size // distributed.get_world_size(), sampler=sampler, drop_last=True
    )
    steps = args.epochs * len(loader)

    # Rewriting is deterministic, so every rank makes the same graph.
    passes = "simplify", "insert-masks", "train-mode", "insert-fake-quant"
    module = regraft.torch.to_module(
        regraft.rewrite(args.model, *passes, sparsity=args.sparsity, steps=steps)
    )
    model = nn.parallel.DistributedDataParallel(module.to(device))

    optimizer = torch.optim.AdamW(model.parameters(), args.lr, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        for images, labels in loader:
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images.to(device)), labels.to(device)))
            optimizer.step()
            schedule.step()

    # This pass also hands rank 0's statistics and ranges from the last step to the other ranks.
    model.eval()
    test = dataset(args.validate)
    with torch.no_grad():
        right = sum((model(x.to(device)).argmax(1).cpu() == y).sum().item() for x, y in DataLoader(test, 256))
    digest = hash(tuple(x for tensor in module.state_dict().values() for x in tensor.flatten().tolist()))
    print(f"rank {distributed.get_rank()}: top-1 {100 * right / len(test):.2f}%, state {digest:x}\n", end="")

    if distributed.get_rank() == 0:
        regraft.save(regraft.rewrite(regraft.torch.from_module(model), "finalize"), args.out)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()

"""Runs a small language model on two batches."""

import torch
from transformers import AutoModelForCausalLM

torch.manual_seed(0)
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
with torch.inference_mode():
    for _ in range(2):
        scores = model(torch.randint(0, 50000, (4, 256))).logits.softmax(-1).numpy()
print(scores.max(-1).mean())

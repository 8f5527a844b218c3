"""The imbalance LSTM as a competent user would write it in plain PyTorch."""

import copy

import torch
from torch import nn


class Network(nn.Module):
    def __init__(self, features=2, hidden=64, batch_norm=True):
        super().__init__()
        self.norm = nn.BatchNorm1d(features) if batch_norm else nn.Identity()
        self.lstm = nn.LSTM(features, hidden, batch_first=True)
        self.head = nn.Sequential(nn.Linear(hidden, 10), nn.LeakyReLU(0.1), nn.Linear(10, 3))
        for weights in (self.lstm.weight_ih_l0, self.head[0].weight, self.head[2].weight):
            nn.init.xavier_uniform_(weights)
        nn.init.orthogonal_(self.lstm.weight_hh_l0)
        for bias in (self.lstm.bias_ih_l0, self.lstm.bias_hh_l0, self.head[0].bias, self.head[2].bias):
            nn.init.zeros_(bias)
        nn.init.ones_(self.lstm.bias_ih_l0[hidden : 2 * hidden])

    def forward(self, x):
        return self.head(self.lstm(self.norm(x.mT).mT)[0][:, -1])


def stepper(x, y, batch, hidden, device, kind="lstm"):
    """One training step on a fresh batch of windows, with the data already on the device."""
    network = Network(x.shape[1], hidden, batch_norm=False)
    if kind == "gru":
        network.lstm = nn.GRU(x.shape[1], hidden, batch_first=True)
    network.to(device)
    optimiser = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9)
    windows, y = torch.as_tensor(x, device=device).unfold(0, 100, 1).mT, torch.as_tensor(y, device=device).long()

    def step():
        rows = torch.randint(len(windows), (batch,), device=device)
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(windows[rows]), y[rows + 99]).backward()
        optimiser.step()

    return step


def published_recipe(task):
    """Trains `risky`, and returns a function from rows to probabilities."""
    torch.manual_seed(task.seed)
    windows, y = torch.from_numpy(task.inputs.x).unfold(0, 100, 1).mT, torch.from_numpy(task.y).long()
    train, validation, network = torch.from_numpy(task.train), torch.from_numpy(task.validation), Network()
    loss = nn.CrossEntropyLoss(torch.tensor(task.class_weights(), dtype=torch.float32), reduction="sum")
    optimiser = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 10, 0.1)
    best_loss, best, waited, step = torch.inf, None, 0, 0
    for _ in range(30):
        for rows in train[torch.randperm(len(train))].split(128)[: len(train) // 128]:
            optimiser.zero_grad()
            (3 * loss(network.train()(windows[rows - 99]), y[rows])).backward()
            optimiser.step()
            step += 1
            if step % 100 == 0:
                with torch.no_grad():
                    found = loss(network.eval()(windows[validation - 99]), y[validation])
                waited += 1
                if found < best_loss:
                    best_loss, best, waited = found, copy.deepcopy(network), 0
                if waited == 5:
                    break
        schedule.step()
        if waited == 5:
            break
    return torch.no_grad()(lambda rows: best(windows[rows - 99]).softmax(1).numpy())

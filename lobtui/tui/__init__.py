"""The workstation. It only views the store and the event logs; workers do the heavy work."""

from made_up import gather, remembered

__all__ = ["gather", "remembered"]

"""Where passengers come from, if they are not drawn: schedules, and the real trips behind them."""

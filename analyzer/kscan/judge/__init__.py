"""From hazards to outcomes: witnesses, confidence, and the questions that rules ask."""

# Made-up acceptance lengths, for trying `reprise spec` and simulated studies. They were measured on
# nothing. For a real model, use InferenceX's table for it, or `reprise spec measure`.
example-model:
  thinking_on:
    1: 1.8
    2: 2.3
    3: 2.6
    4: 2.8
    5: 2.95
    6: 3.05
    7: 3.1

# A first recipe. It needs no shell, no network and no key.
#   engine run hello.yaml
#   engine run hello.yaml --var people=8
name: hello
description: Split a dinner bill, with no shell

vars:
  people: 4
  tip_percent: 10

steps:
  # A step runs after the one above it, unless it says what it `needs`.
  - id: order
    action: set
    value:
      - {dish: dumplings, price: 9.5, count: 2}
      - {dish: noodles, price: 12, count: 3}
      - {dish: tea, price: 2.5, count: 4}

  - id: lines
    for_each: "{{ steps.order.output }}"
    action: set
    value: "{{ item.price * item.count }}"

  - id: total
    action: set
    value: "{{ (steps.lines.output | sum * (100 + tip_percent) / 100) | round(2) }}"

output: "The bill is {{ steps.total.output }}, so each of {{ people }} pays {{ (steps.total.output / people) | round(2) }}."

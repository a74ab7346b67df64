# Accounts payable. Large invoices need two approvers, and a rejected one does not hold up the rest.
#   engine run invoices.yaml
#   engine task list
#   engine task approve TASK... --as NAME --role finance
name: invoices
description: Pay a folder of invoices once each, with two approvers for the large ones

vars:
  inbox: invoices
  threshold: 10000
  samples: 300

steps:
  # Stands in for the mail room: if there is no inbox, it makes one.
  - id: samples
    run: |
      [ -d "$VAR_INBOX" ] && exit 0
      mkdir -p "$VAR_INBOX.new"
      n=0
      while [ $((n += 1)) -le "$VAR_SAMPLES" ]; do
        printf '{"number": "INV-%04d", "vendor": "Vendor %d", "amount": %d}\n' \
          "$n" $((n % 17)) $((n % 60 == 0 ? 10000 + n * 25 : 100 + n * 31)) \
          > "$VAR_INBOX.new/$(printf %04d "$n").json"
      done
      mv "$VAR_INBOX.new" "$VAR_INBOX"

  - id: list
    action: file.list
    path: "{{ inbox }}"

  - id: read
    for_each: "{{ steps.list.output }}"
    action: file.read
    path: "{{ item }}"
    format: json

  - id: invoices
    for_each: "{{ steps.read.output }}"
    # A rejection fails only its own invoice.
    on_error: skip
    # An invoice that any run has paid is neither approved nor paid again.
    once: "invoice {{ item.vendor }} {{ item.number }}"
    steps:
      - id: approve
        action: human
        when: item.amount > threshold
        title: "Pay {{ item.amount }} to {{ item.vendor }}?"
        brief: "Invoice **{{ item.number }}** is over the threshold of {{ threshold }}."
        role: finance
        quorum: 2
        exclude: starter
        deadline: 3d
        on_deadline: {escalate: controller}

      # Stands in for the bank, which takes a payment with the same key only once.
      - id: pay
        env: {NUMBER: "{{ item.number }}", AMOUNT: "{{ item.amount }}"}
        run: |
          grep -qs "$ENGINE_IDEMPOTENCY_KEY" payments.log ||
            echo "$NUMBER $AMOUNT $ENGINE_IDEMPOTENCY_KEY" >> payments.log
          echo "$ENGINE_IDEMPOTENCY_KEY"

  - id: rows
    for_each: "{{ steps.invoices.results }}"
    action: set
    value:
      number: "{{ item.item.number }}"
      vendor: "{{ item.item.vendor }}"
      amount: "{{ item.item.amount }}"
      status: "{{ 'paid' if item.status == 'succeeded' else 'unpaid' }}"
      note: "{{ item.error or item.output }}"

  - id: summary
    action: file.write
    path: summary.csv
    format: csv
    content: "{{ steps.rows.output }}"
    files: [summary.csv]

output:
  paid: "{{ steps.rows.output | selectattr('status', 'eq', 'paid') | list | length }}"
  unpaid: "{{ steps.rows.output | selectattr('status', 'eq', 'unpaid') | map(attribute='number') | list }}"

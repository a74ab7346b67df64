# This recipe has a typo on purpose, in the last step, which shows only after two people have signed.
#   engine run payout.yaml
#   engine task approve TASK --as NAME --role board      twice, by two people; then the run fails
# Change `prinft` to `printf`, and go on without asking them again:
#   engine resume RUN --recipe payout.yaml --reason "typo in the transfer"
name: payout
description: Mend a typo after two people have signed, without asking them again

vars:
  payee: Riverside School
  amount: 25000

steps:
  - id: approve
    action: human
    title: Grant {{ amount }} to {{ payee }}?
    role: board
    quorum: 2

  - id: transfer
    env:
      SIGNERS: "{{ steps.approve.output.by | join(' and ') }}"
    run: |
      prinft '%s to %s, approved by %s\n' "$VAR_AMOUNT" "$VAR_PAYEE" "$SIGNERS" > transfer.txt
    files: [transfer.txt]

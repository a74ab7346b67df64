# A draft goes back and forth until counsel signs it.
#   engine run contract.yaml
#   engine task rework TASK --as NAME --role legal --text "Cap the liability."
#   engine task approve TASK --as NAME --role legal --field risk=low
name: contract
description: Draft a contract, send it back with feedback, then sign it

vars:
  vendor: Acme
  amount: 12000

steps:
  # This is above the draft, so no rework runs it again.
  - id: terms
    run: echo "$VAR_VENDOR supplies the goods for $VAR_AMOUNT."

  # Stands in for an agent. It keeps each round's comment once, even if an attempt is repeated.
  - id: draft
    stdin: "{{ steps.terms.output }}\n"
    run: |
      mkdir -p "changes/$ENGINE_RUN_ID"
      [ -z "$FEEDBACK" ] || echo "Amended: $FEEDBACK" > "changes/$ENGINE_RUN_ID/$ENGINE_IDEMPOTENCY_KEY"
      { cat; cd "changes/$ENGINE_RUN_ID"; ls -tr | xargs cat; } | tee contract.md
    files: [contract.md]

  - id: review
    action: human
    title: Review the {{ vendor }} contract
    brief: "{{ steps.draft.output }}"
    role: legal
    exclude: starter
    form:
      risk: {enum: [low, high]}
    rework: draft
    max_rework: 3

  - id: file
    env:
      SIGNER: "{{ steps.review.output.by }}"
      RISK: "{{ steps.review.output.data.risk }}"
    run: |
      { cat contract.md; echo "Signed by $SIGNER, at $RISK risk."; } > signed.md
    files: [signed.md]

output: "Signed by {{ steps.review.output.by }}"

# Push-T with the large recipe's models.
extends: [large, pusht]

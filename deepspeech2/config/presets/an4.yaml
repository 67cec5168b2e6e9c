extends: small

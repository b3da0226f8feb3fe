SESSION_HOURS = 12


def sign_in(account, password):
    if not account.check(password):
        raise PermissionError("wrong password")
    if account.suspended:
        raise PermissionError("suspended for an unpaid invoice")
    return account.open_session(hours=SESSION_HOURS)

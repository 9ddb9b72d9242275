def outline_of(*a):
    return ""

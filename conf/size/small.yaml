# @package _global_
# Minutes on a laptop.
size: small
